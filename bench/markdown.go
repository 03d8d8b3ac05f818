package main

import (
	"fmt"
	"os"
	"strings"
)

const (
	beginMarker = "<!-- bench:begin -->"
	endMarker   = "<!-- bench:end -->"
)

func (r report) markdown() string {
	title := func(row rowResult) string { return row.Title }
	escape := strings.NewReplacer("|", `\|`, "<", `\<`).Replace
	var out strings.Builder
	for n, line := range r.cells(title) {
		rule := "|"
		for i, cell := range line {
			fmt.Fprintf(&out, "| %s ", escape(cell))
			if isNumeric(i) {
				rule += "--:|"
			} else {
				rule += "---|"
			}
		}
		out.WriteString("|\n")
		if n == 0 {
			out.WriteString(rule + "\n")
		}
	}
	out.WriteString("\n")
	for _, note := range r.footnotes(title) {
		fmt.Fprintf(&out, "- %s\n", escape(note))
	}
	return out.String()
}

// readPage returns what comes before and after a page's table.
func readPage(path string) (before, after string, err error) {
	page, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return "", "", fmt.Errorf("%s needs the line %s and, below it, %s", path, beginMarker, endMarker)
	}
	return before, after, nil
}

func (r report) rewritePage(path string) error {
	before, after, err := readPage(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(before+beginMarker+"\n\n"+r.markdown()+"\n"+endMarker+after), 0o644)
}
