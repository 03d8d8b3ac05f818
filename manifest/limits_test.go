package manifest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/manifest"
)

// lines formats a line for each i below n, with i and i+1 as its arguments.
func lines(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"%.0[3]s\n", i, i+1, "")
	}
	return text.String()
}

func TestLimits(t *testing.T) {
	t.Parallel()
	for says, text := range map[string]string{
		"larger than 1 MiB":       "name: pots\n#" + strings.Repeat(" ", manifest.MaxFileSize),
		"aliases expand":          "a0: &a0 [x]\n" + lines(60, "a%[2]d: &a%[2]d [*a%[1]d, *a%[1]d]"),
		"aliases expand to more":  "a0: &a0 {x: 1}\n" + lines(40, "a%[2]d: &a%[2]d {<<: [*a%[1]d, *a%[1]d]}"),
		"inside its own anchor":   "name: pots\na: &a {<<: *a}",
		"deeper than 100":         "a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200),
		"deeper than 100 levels":  "a0: &a0 [x]\n" + lines(200, "a%[2]d: &a%[2]d [*a%[1]d]"),
		"more than 32 forwards":   withOperations + lines(40, "  o%d: {forward: o%d}"),
		"more than 5000 subschem": charge + "    input:\n      properties:\n" + lines(5001, "        p%d: {}"),
		"and more problems":       withOperations + lines(500, "  o%d: {once: 1}"),
	} {
		_, err := manifest.Parse([]byte(text))
		require.ErrorContains(t, err, says)
		require.LessOrEqual(t, len(problemsOf(t, err)), manifest.MaxProblems)
	}
	parse(t, "name: pots\n#"+strings.Repeat(" ", manifest.MaxFileSize-len("name: pots\n#")))
}

func TestReferencesStayInTheFolder(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref reached the network") }))
	defer server.Close()
	parent := t.TempDir()
	outside := write(t, filepath.Join(parent, "outside.json"), `{"type": "string"}`)
	folder := filepath.Join(parent, "pots")
	write(t, filepath.Join(folder, "schemas", "sku list.json"), `{"$defs": {"sku": {"$ref": "sku.yaml"}}}`)
	write(t, filepath.Join(folder, "schemas", "sku.yaml"), "type: string")
	write(t, filepath.Join(folder, "typo.yaml"), "tpye: string")
	require.NoError(t, os.Symlink(outside, filepath.Join(folder, "link.json")))
	load := func(reference string) (*manifest.Manifest, error) {
		return manifest.Load(write(t, filepath.Join(folder, "manifest.toa.yaml"), charge+"    input: {$ref: '"+reference+"'}"))
	}

	m, err := load("schemas/sku%20list.json#/$defs/sku")
	require.NoError(t, err)
	_, err = m.Operations["charge"].Input.CheckJSON([]byte("1"))
	require.ErrorContains(t, err, "must be of type string")

	for reference, says := range map[string]string{
		server.URL:            "only files in the manifest's folder",
		"../outside.json":     "only files in the manifest's folder",
		outside:               "only files in the manifest's folder",
		"file://" + outside:   "only files in the manifest's folder",
		"%2e%2e/outside.json": "cannot follow $ref",
		"link.json":           "escapes",
		"schemas":             "not a regular file",
		"missing.json":        "missing.json",
		"typo.yaml":           `did you mean "type"?`,
	} {
		_, err := load(reference)
		require.ErrorContains(t, err, says, reference)
	}
	_, err = manifest.Parse([]byte(charge + "    input: {$ref: sku.yaml}"))
	require.ErrorContains(t, err, "has no folder")
}

func TestReferencedBytesAreBounded(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	write(t, filepath.Join(folder, "large.yaml"), "{}"+strings.Repeat(" ", manifest.MaxFileSize-2))
	_, err := manifest.Load(write(t, filepath.Join(folder, "m.yaml"), withOperations+lines(20, "  o%d: {input: {$ref: large.yaml}}")))
	require.ErrorContains(t, err, "more than 16 MiB")
}
