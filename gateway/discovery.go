package gateway

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"html/template"
	"net/http"
	"strings"

	"github.com/oncebox/oncebox/internal/schema"
)

//go:embed discovery.html
var discoveryPage string

// Discovery returns a web page that lists the routes and marks those that are
// `once`. Mount it where those who may see the schemas can reach it.
func (m *Mux) Discovery(title string) http.Handler {
	page := template.Must(template.New("").Funcs(template.FuncMap{
		"path": func(pattern string) string { return strings.TrimSuffix(pattern, "{$}") },
		"json": func(s *schema.Schema) (string, error) {
			text, err := json.MarshalIndent(s, "", "  ")
			return string(text), err
		},
	}).Parse(discoveryPage))
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var body bytes.Buffer
		if err := page.Execute(&body, map[string]any{"Title": title, "Routes": m.listed()}); err != nil {
			Problem{Status: http.StatusInternalServerError, Reason: reasonInternal}.write(w)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:")
		send(w, http.StatusOK, "text/html; charset=utf-8", body.Bytes())
	})
}
