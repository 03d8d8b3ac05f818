package manifest_test

import (
	"encoding/binary"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/manifest"
)

const (
	fixtures = "../testdata/manifests"
	potsFile = fixtures + "/tea.pots/manifest.toa.yaml"
	// withOperations is followed by operations, from line 4 on.
	withOperations = "name: pots\nentity: {}\noperations:\n"
)

func parse(t *testing.T, text string) *manifest.Manifest {
	t.Helper()
	m, err := manifest.Parse([]byte(text))
	require.NoError(t, err)
	return m
}

func problemsOf(t *testing.T, err error) []manifest.Problem {
	t.Helper()
	var listed *manifest.Error
	require.ErrorAs(t, err, &listed)
	return listed.Problems
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestLoadReadsEverySection(t *testing.T) {
	t.Parallel()
	m, err := manifest.Load(filepath.Dir(potsFile))
	require.NoError(t, err)

	require.Equal(t, "tea.pots", m.ID())
	require.Equal(t, "tea_pots", m.Collection())
	require.Equal(t, []string{"charged"}, m.Events)
	require.Equal(t, map[string]string{"tea.orders.placed": "charge", "tea.orders.cancelled": "refund"}, m.Receivers)

	require.Equal(t, "mongodb", m.Entity.Storage)
	require.True(t, m.Entity.Associated)
	require.Equal(t, []string{"balance"}, m.Entity.Required)
	require.Equal(t, map[string]string{"brewed": "date-time", "rinsed": "epoch-millis"}, m.Entity.Dates)
	require.JSONEq(t, `{"balance": {"$numberInt": "0"}, "owner": "Zoë"}`, m.Entity.Blank.String())
	_, err = m.Entity.Schema.CheckJSON([]byte(`{"balance": 1, "undeclared": true, "brewed": null}`))
	require.NoError(t, err)
	_, err = m.Entity.Schema.CheckJSON([]byte(`{}`))
	require.EqualError(t, err, "balance is required")

	require.Len(t, m.Operations, 5)
	charge, refund, quote := m.Operations["charge"], m.Operations["refund"], m.Operations["quote"]
	require.True(t, charge.Once && charge.Retry && !charge.Steps)
	require.Equal(t, 24*time.Hour, charge.Retention)
	require.Equal(t, 26, charge.Line)
	require.Empty(t, charge.Type)
	require.Nil(t, charge.Query)
	require.Nil(t, charge.Output)
	require.True(t, refund.Once && !refund.Retry && refund.Steps)
	require.Zero(t, refund.Retention)
	require.Equal(t, []string{"INSUFFICIENT_FUNDS"}, refund.Errors)
	require.Equal(t, "Takes money from a pot.", refund.Description)
	require.Equal(t, manifest.Computation, quote.Type)
	require.Equal(t, manifest.ScopeNone, quote.Scope)
	require.False(t, quote.Once)
}

func TestNamesAndDefaults(t *testing.T) {
	t.Parallel()
	m := parse(t, "name: TeaPots")
	require.Equal(t, "default.TeaPots", m.ID())
	require.Equal(t, "default_teapots", m.Collection())
	require.Nil(t, m.Entity)

	m = parse(t, "name: pots\nentity: {storage: sql}")
	require.Equal(t, "sql", m.Entity.Storage)
	require.Equal(t, "{}", m.Entity.Blank.String())
	require.Equal(t, "mongodb", parse(t, "name: pots\nentity: {storage: '@toa.io/storages.mongodb'}").Entity.Storage)

	m, err := manifest.Load(fixtures + "/tea.orders")
	require.NoError(t, err)
	require.Equal(t, "tea.orders", m.ID())

	_, err = manifest.Load(write(t, filepath.Join(t.TempDir(), "app", "manifest.toa.yaml"), "entity: {}"))
	require.ErrorContains(t, err, "has no name")
	_, err = manifest.Load(t.TempDir())
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestForwardInheritsWhatItDoesNotState(t *testing.T) {
	t.Parallel()
	operations := parse(t, withOperations+`
  first: {forward: second, query: true}
  second: {forward: last, errors: [B]}
  last: {once: 700, concurrency: retry, errors: [A], input: {type: string}}
  unguarded: {forward: last, once: false}
  elsewhere: {forward: inCode}
`).Operations
	first := operations["first"]
	require.Equal(t, "last", first.Forward)
	require.True(t, first.Once && first.Retry && *first.Query)
	require.Equal(t, 700*time.Second, first.Retention)
	require.Equal(t, []string{"B"}, first.Errors)
	require.Same(t, operations["last"].Input, first.Input)
	require.False(t, operations["unguarded"].Once)
	require.Zero(t, operations["unguarded"].Retention)
	require.Equal(t, "inCode", operations["elsewhere"].Forward)
}

func TestEarlierMergeWins(t *testing.T) {
	t.Parallel()
	m := parse(t, "x-a: &a {once: 700}\nx-b: &b {once: 800, concurrency: retry}\n"+withOperations+"  charge: {<<: [*a, *b]}")
	require.Equal(t, 700*time.Second, m.Operations["charge"].Retention)
	require.True(t, m.Operations["charge"].Retry)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	clean := read(t, potsFile)
	windows := "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")
	wide := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune(windows)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	want, err := json.Marshal(parse(t, clean))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"BOM and CRLF": windows, "UTF-16LE": wide(binary.LittleEndian), "UTF-16BE": wide(binary.BigEndian),
		"closing marker": clean + "---\n# nothing\n",
	} {
		got, err := json.Marshal(parse(t, text))
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(got), name)
	}
}

func TestWordsThatOnlyResembleMistakes(t *testing.T) {
	t.Parallel()
	m := parse(t, `
name: pots
identity: {}
stash: ~
prototype: ~
configuration: {defaults: {once: true}}
signing: {nonce: true}
entity:
  properties:
    once: {type: boolean}
    opened: {type: [string, null], format: date, default: 2020-01-02, x-note: any}
  blank: {once: true}
operations:
  stream:
  input: {description: Runs once a day.}
  observe: {type: transition, once: true}
`)
	require.Len(t, m.Operations, 3)
	filled, err := m.Entity.Schema.CheckJSON([]byte(`{}`))
	require.NoError(t, err)
	require.JSONEq(t, `{"opened": "2020-01-02"}`, string(filled))
}

func TestCheckBinding(t *testing.T) {
	t.Parallel()
	operations := parse(t, withOperations+"  guarded: {once: true}\n  stated: {type: effect, scope: entry}").Operations
	for _, test := range []struct {
		operation string
		bound     manifest.Type
		scope     manifest.Scope
		refusal   string
	}{
		{"guarded", manifest.Transition, manifest.ScopeEntry, ""},
		{"guarded", manifest.Assignment, manifest.ScopeChangeset, ""},
		{"guarded", manifest.Transition, manifest.ScopeEntries, "not scope entries"},
		{"guarded", manifest.Effect, manifest.ScopeEntry, "get-or-create"},
		{"guarded", manifest.Observation, manifest.ScopeEntry, `manifest:4: operation "guarded": "once" is only for`},
		{"guarded", manifest.Computation, manifest.ScopeNone, "type computation"},
		{"stated", manifest.Effect, manifest.ScopeEntry, ""},
		{"stated", manifest.Transition, manifest.ScopeEntry, `"type: effect" but bound as transition`},
		{"stated", manifest.Effect, manifest.ScopeNone, `"scope: entry" but bound with scope none`},
		{"inCodeAlone", manifest.Effect, manifest.ScopeNone, ""},
	} {
		if err := operations[test.operation].CheckBinding(test.bound, test.scope); test.refusal == "" {
			require.NoError(t, err, test)
		} else {
			require.ErrorContains(t, err, test.refusal)
		}
	}
}
