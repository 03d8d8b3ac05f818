package manifest_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/manifest"
)

func loadContext(t *testing.T, text, environment string) (*manifest.Context, error) {
	t.Helper()
	return manifest.LoadContext(write(t, filepath.Join(t.TempDir(), "context.toa.yaml"), text), environment)
}

func found(url string, ok bool) string {
	if !ok {
		return "none"
	}
	return url
}

func TestContextInEachEnvironment(t *testing.T) {
	t.Parallel()
	c, err := manifest.LoadContext(fixtures, "")
	require.NoError(t, err)
	require.Equal(t, "teahouse", c.Name)
	require.Equal(t, 2*time.Hour, c.InboxRetention)
	require.Equal(t, 5*time.Minute, c.OutboxRetention)
	require.Equal(t, "mongodb://pots.example", found(c.MongoDB("tea.pots")))
	require.Equal(t, "mongodb://tea.example", found(c.MongoDB("tea.cups")))
	require.Equal(t, "mongodb://localhost", found(c.MongoDB("coffee.pots")))
	require.Equal(t, "amqp://localhost", found(c.AMQP("tea.pots")))

	c, err = manifest.LoadContext(fixtures, "production")
	require.NoError(t, err)
	require.Equal(t, 24*time.Hour, c.InboxRetention)
	require.Equal(t, "mongodb://pots.production.example", found(c.MongoDB("tea.pots")))
	require.Equal(t, "amqp://broker.example", found(c.AMQP("tea.pots")))
}

func TestContextThatStatesLittle(t *testing.T) {
	t.Parallel()
	c, err := loadContext(t, "inbox: {retention: 700}\ninbox@dev:\nmongodb: {tea: [mongodb://a, mongodb://b]}\namqp: [amqp://a, amqp://b]", "dev")
	require.NoError(t, err)
	require.Zero(t, c.InboxRetention)
	require.Zero(t, c.OutboxRetention)
	require.Equal(t, "mongodb://a", found(c.MongoDB("tea.pots")))
	require.Equal(t, "none", found(c.MongoDB("coffee.pots")))
	require.Equal(t, "none", found(c.AMQP("tea.pots")))

	c, err = loadContext(t, "x-base: &base\n  inbox: {retention: 700}\n<<: *base", "")
	require.NoError(t, err)
	require.Equal(t, 700*time.Second, c.InboxRetention)
}

var contextRefusals = map[string]string{
	"inbox: {retension: 86400}":               `did you mean "retention"?`,
	"inbox: {ttl: 86400}":                     `has only "retention"`,
	"outbox: {retension: 86400}":              `did you mean "retention"?`,
	"Inbox: {retention: 86400}":               `did you mean "inbox"?`,
	"inbx@prod: {retention: 86400}":           `did you mean "inbox"?`,
	"inbox: 86400":                            `"retention: SECONDS"`,
	"inbox:\nretention: 86400":                "at the top level",
	"inbox.retention: 86400":                  "at the top level",
	"registry:\n  inbox: {retention: 86400}":  `under "registry"`,
	"inbox: {retention: 0}":                   "at least 600",
	"inbox: {retention@prod: 599}":            "at least 600",
	"inbox: {retention: 1h}":                  "write 3600",
	"inbox: {retention: true}":                "whole number",
	"inbox:\n  retention:":                    "not empty",
	"outbox: {retention: 0}":                  "at least 1 second",
	"inbox@Prod: {retention: 86400}":          "spell both alike",
	"inbox:\ninbox:":                          "already on line 1",
	"name: a\n---\ninbox: {retention: 86400}": "second YAML document",
	"inbox@staging:prod: {retention: 700}":    "a key for each",
	"amqp: amqp://u:secret@rmq[2..0]":         "ends before it starts",
	"amqp: amqp://u:secret@r[0..20]-[0..20]":  "more than 256 hosts",
	"<assign: missing/*.yaml":                 "matches no file",
	"<assign: ../*.yaml":                      "outside the file's folder",
	"<assign: /etc/*.yaml":                    "outside the file's folder",
	"<assign: '**/*.yaml'":                    "not supported",
	"<assign: context.toa.yaml":               "includes itself",
	"<assign@prod: a.yaml":                    "would be ignored",
	"a: &a {<assign: a.yaml}":                 "inside an anchor",
	"mongodb: user:secret@localhost":          "must be a URL",
}

func TestMistakesInAContextAreRefused(t *testing.T) {
	t.Parallel()
	for text, says := range contextRefusals {
		_, err := loadContext(t, text, "prod")
		require.Len(t, problemsOf(t, err), 1, text)
		require.ErrorContains(t, err, says)
		require.NotContains(t, err.Error(), "secret")
	}
}
