package manifest_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"gopkg.in/yaml.v3"

	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/manifest"
)

func FuzzManifest(f *testing.F) {
	f.Add(read(f, potsFile))
	f.Add(charge + "    once: true\n    input: {$defs: {a: {items: {$ref: '#'}}}, anyOf: [{$ref: '#/$defs/a', nullable: true}]}")
	for _, refusal := range refusals {
		f.Add(refusal.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := manifest.Parse([]byte(text))
		if err != nil {
			require.NotEmpty(t, problemsOf(t, err))
			return
		}
		_, err = json.Marshal(m)
		require.NoError(t, err)
		if m.Entity != nil {
			require.NoError(t, m.Entity.Blank.Validate())
			require.NoError(t, m.Entity.Schema.CheckChangeset(m.Entity.Blank))
		}
		for _, operation := range m.Operations {
			require.True(t, operation.Retention == 0 || operation.Once && operation.Retention >= manifest.MinRetention)
			if fitted, changed := operation.Input.Fit(bson.RawValue{Type: bson.TypeNull}); changed {
				require.NoError(t, fitted.Validate())
			}
		}

		// Whatever the YAML library's own decoder sees as guarded is guarded.
		var plain struct{ Operations map[string]map[string]any }
		if yaml.Unmarshal([]byte(text), &plain) == nil {
			for name, keys := range plain.Operations {
				if once, stated := keys["once"]; stated {
					require.Contains(t, m.Operations, name)
					require.Equal(t, once != false, m.Operations[name].Once)
				}
			}
		}
	})
}

func FuzzContext(f *testing.F) {
	f.Add(read(f, fixtures+"/context.toa.yaml"), "production")
	for text := range contextRefusals {
		f.Add(text, "prod")
	}
	f.Fuzz(func(t *testing.T, text, environment string) {
		c, err := manifest.ParseContext("context.toa.yaml", []byte(text), environment)
		if err != nil {
			require.NotEmpty(t, problemsOf(t, err))
			return
		}
		if c.InboxRetention != 0 {
			_, err = record.WindowOfDeployment(0, c)
			require.NoError(t, err)
		}
		if url, ok := c.MongoDB("tea.pots"); ok {
			require.Contains(t, url, "://")
		}
	})
}
