package main

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncebox/oncebox/manifest"
)

// defaultTimeout leaves a second of the five within which an unreachable server is reported.
const defaultTimeout = 4 * time.Second

var errNoContext = usage("--env picks an environment of a context; add --context FILE")

// target is what the flags say about where to look.
type target struct {
	// uri is nil unless --uri was given.
	uri                                       *string
	database, context, environment, component string
	timeout                                   time.Duration
}

func (t *target) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.String("uri", "", "MongoDB's `URI` (default $MONGODB_URI)") // takeURI reads it
	flags.StringVar(&t.database, "db", "", "the database's `NAME`, if not the one in the URI")
	flags.StringVar(&t.context, "context", "", "a context.toa.yaml `FILE` to connect from")
	flags.StringVar(&t.environment, "env", "", "the `NAME` of the context's environment")
	flags.StringVarP(&t.component, "component", "c", "", "look only at this `NAME`: tea.pots or tea_pots")
	flags.DurationVar(&t.timeout, "timeout", defaultTimeout, "how long to wait for a silent server")
}

// address is where to connect. Its uri is never printed.
type address struct {
	uri, source string
	// database overrides the one in the uri, and fallback stands in if it has none.
	database, fallback string
	deployment         *manifest.Context
}

func (t *target) resolve() (address, error) {
	a := address{uri: os.Getenv("MONGODB_URI"), source: "MONGODB_URI", database: t.database}
	if t.timeout <= 0 {
		return a, usage("--timeout must be above zero")
	}
	if t.context != "" {
		if err := t.readContext(&a); err != nil {
			return a, err
		}
	} else if t.environment != "" {
		return a, errNoContext
	}
	if t.uri != nil {
		a.uri, a.source = *t.uri, "--uri"
	}
	if a.uri = strings.TrimSpace(a.uri); a.uri == "" {
		return a, usage("no server is named; give --uri mongodb://HOST/DATABASE or --context FILE, or set MONGODB_URI")
	}
	return a, nil
}

func (t *target) readContext(a *address) (err error) {
	if a.deployment, err = manifest.LoadContext(t.context, t.environment); err != nil {
		return usage("--context: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	a.fallback = a.deployment.Name
	urls := a.deployment.MongoDBs()
	if t.uri != nil || len(urls) == 0 {
		return nil
	}
	distinct := slices.Compact(slices.Sorted(maps.Values(urls)))
	a.uri = distinct[0]
	if len(distinct) > 1 {
		// A collection's name would not tell which part of it is the namespace.
		var stated bool
		if a.uri, stated = a.deployment.MongoDB(t.component); !stated || !strings.Contains(t.component, ".") {
			return usage("%s has different servers for %q; pick one with --component NAMESPACE.NAME", a.deployment.File, slices.Sorted(maps.Keys(urls)))
		}
	}
	// Toa names the database after the context, whatever the URL's path.
	a.source, a.database = "the mongodb URL in "+a.deployment.File, cmp.Or(a.database, a.deployment.Name)
	return nil
}
