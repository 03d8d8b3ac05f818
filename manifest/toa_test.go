package manifest_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/manifest"
)

func folderOf(t *testing.T, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, text := range files {
		write(t, filepath.Join(folder, name), text)
	}
	return folder
}

func TestIncludedFilesAreMerged(t *testing.T) {
	t.Parallel()
	folder := folderOf(t, map[string]string{
		"context.toa.yaml":    "name: teahouse\nmongodb: {.: mongodb://all}\n<assign: context/*.yaml",
		"context/a.yaml":      "inbox:\n  <assign: inbox/*.yml\nname: teahouse",
		"context/b.yaml":      "mongodb: {tea: mongodb://tea}",
		"context/.#b.yaml":    "not: [yaml",
		"context/inbox/a.yml": "retention: 86400\nretention@dev: 700",
		"manifest.toa.yaml":   "name: pots\nentity: {}\noperations:\n  charge: {concurrency: retry}\n  <assign: operations.yaml",
		"operations.yaml":     "charge: {once: true}",
	})
	c, err := manifest.LoadContext(folder, "")
	require.NoError(t, err)
	require.Equal(t, 24*time.Hour, c.InboxRetention)
	require.Equal(t, map[string]string{".": "mongodb://all", "tea": "mongodb://tea"}, c.MongoDBs())
	c, err = manifest.LoadContext(folder, "dev")
	require.NoError(t, err)
	require.Equal(t, 700*time.Second, c.InboxRetention)

	m, err := manifest.Load(folder)
	require.NoError(t, err)
	require.True(t, m.Operations["charge"].Once && m.Operations["charge"].Retry)
}

func TestAProblemInAnIncludedFileNamesThatFile(t *testing.T) {
	t.Parallel()
	for text, says := range map[string]string{
		"\ninbox: {retention: 5}":     "at least 600",
		"\nname: other":               "context.toa.yaml on line 1",
		"\nretention: 700":            "at the top level",
		"a: 1\na: 2":                  "already on line 1",
		"\n<assign: context.toa.yaml": "includes itself",
	} {
		folder := folderOf(t, map[string]string{"context.toa.yaml": "name: teahouse\n<assign: '*.yaml'", "more.yaml": text})
		_, err := manifest.LoadContext(folder, "")
		require.ErrorContains(t, err, filepath.Join(folder, "more.yaml")+":2: ")
		require.ErrorContains(t, err, says)
	}
}

func TestAnIncludeFollowsNoLinkOutOfTheFolder(t *testing.T) {
	t.Parallel()
	outside := folderOf(t, map[string]string{"a.yaml": "name: outside"})
	for link, target := range map[string]string{"context": outside, "context/a.yaml": filepath.Join(outside, "a.yaml")} {
		folder := folderOf(t, map[string]string{"context.toa.yaml": "<assign: context/*.yaml"})
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, link)), 0o700))
		require.NoError(t, os.Symlink(target, filepath.Join(folder, link)))
		_, err := manifest.LoadContext(folder, "")
		require.ErrorContains(t, err, "context.toa.yaml:1: <assign")
	}
}

func TestIncludesThatMultiplyAreStopped(t *testing.T) {
	t.Parallel()
	twice := func(name string) string { return "a: {<assign: " + name + "}\nb: {<assign: " + name + "}" }
	files := map[string]string{"context.toa.yaml": twice("a"), "z": "a: 1"}
	for name := 'a'; name < 'z'; name++ {
		files[string(name)] = twice(string(name + 1))
	}
	_, err := manifest.LoadContext(folderOf(t, files), "")
	require.ErrorContains(t, err, "more than 100 files")
}

func TestTheFirstOfSeveralEnvironmentsWins(t *testing.T) {
	t.Parallel()
	c, err := loadContext(t, "name: a\nname@production: b\nname@staging: c\ninbox@production: {retention: 700}", "staging:production")
	require.NoError(t, err)
	require.Equal(t, "c", c.Name)
	require.Equal(t, 700*time.Second, c.InboxRetention)
}

func TestAddressesInToasShortForms(t *testing.T) {
	t.Parallel()
	c, err := loadContext(t, `
mongodb:
  .: mongodb://all
  default: mongodb://u:[0..1]@db[08..10].example/[0..1]
  pots: mongodb://pots
amqp:
  .: amqp://rmq[0..2]
  pots: amqp://rmq[3..3]:5672
  cups: amqp://[::1]`, "")
	require.NoError(t, err)
	require.Equal(t, "mongodb://pots", found(c.MongoDB("default.pots")))
	require.Equal(t, "mongodb://all", found(c.MongoDB("tea.pots")))
	require.Equal(t, "mongodb://u:[0..1]@db08.example/[0..1]", found(c.MongoDB("default.cups")))
	require.Equal(t, "none", found(c.AMQP("tea.pots")))
	require.Equal(t, "amqp://rmq3:5672", found(c.AMQP("default.pots")))
	require.Equal(t, "amqp://[::1]", found(c.AMQP("default.cups")))
}

func TestWhatOnlyLooksLikeAFormerFormLoads(t *testing.T) {
	t.Parallel()
	m := parse(t, charge+`    input:
      $schema: 'http://json-schema.org/draft-07/schema#'
      definitions: {text: {type: string}}
      properties:
        separator: {$ref: '#/definitions/text', default: '.'}
        suffix: {default: .txt}`)
	filled, err := m.Operations["charge"].Input.CheckJSON([]byte(`{}`))
	require.NoError(t, err)
	require.JSONEq(t, `{"separator": ".", "suffix": ".txt"}`, string(filled))
}

func TestAReceiverOfAnEventThatIsNeverEmittedIsFound(t *testing.T) {
	t.Parallel()
	m := parse(t, "name: pots\nentity: {events: [created]}\nevents: [sync]")
	for _, label := range []string{"pots.created", "default.pots.sync", "pots.charged", "tea.pots.updated"} {
		require.NoError(t, m.CheckAwaited(label))
	}
	require.ErrorContains(t, m.CheckAwaited("pots.updated"), `add "updated" to "entity.events"`)
	require.Error(t, m.CheckAwaited("default.pots.deleted"))
}
