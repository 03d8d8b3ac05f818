package stepcheck

import (
	"fmt"
	"go/token"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// The rules, as findings name them.
const (
	tooMany     = "too_many"
	inLoop      = "in_loop"
	inGoroutine = "in_goroutine"
	unkeyed     = "unkeyed"
	largeOutput = "large_output"
	undeclared  = "undeclared"
	lateFailure = "late_failure"
)

const directive = "//stepcheck:ignore " + lateFailure

type line struct {
	File   string
	Number int
}

// declined returns the lines of each directive, down to the one after its group of comments.
func declined(pass *analysis.Pass) (lines []line) {
	for _, file := range pass.Files {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				words := strings.Fields(strings.TrimPrefix(comment.Text, "//"))
				if len(words) == 0 || words[0] != "stepcheck:ignore" {
					continue
				}
				if len(words) < 2 || strings.TrimRight(words[1], ":,") != lateFailure {
					pass.Reportf(comment.Pos(), "only a late failure can be declined; write %s <reason>", directive)
					continue
				}
				at := pass.Fset.Position(comment.Pos())
				for number := at.Line; number <= pass.Fset.Position(group.End()).Line+1; number++ {
					lines = append(lines, line{at.Filename, number})
				}
			}
		}
	}
	return lines
}

// findings reports each thing once, however many ways and packages reach it.
type findings struct {
	pass      *analysis.Pass
	files     map[string]*token.File
	declined  []line
	reported  []string
	inherited int // how many of reported are the imports'
}

func newFindings(pass *analysis.Pass, all []unit) findings {
	f := findings{pass: pass, files: map[string]*token.File{}}
	for _, file := range pass.Files {
		f.files[pass.Fset.Position(file.Package).Filename] = pass.Fset.File(file.Package)
	}
	for _, u := range all {
		f.declined, f.reported = append(f.declined, u.Declined...), append(f.reported, u.Reported...)
	}
	f.inherited = len(f.reported)
	return f
}

// isDeclined reports whether a directive covers any line from one position to another.
func (f *findings) isDeclined(from, to token.Position) bool {
	return slices.ContainsFunc(f.declined, func(l line) bool {
		return l.File == from.Filename && from.Line <= l.Number && l.Number <= to.Line
	})
}

// report puts a finding at the first position of its trail that is in this package.
func (f *findings) report(rule, subject string, trail []token.Position, message string) {
	key := rule + " " + subject
	local := slices.IndexFunc(trail, func(p token.Position) bool { return f.files[p.Filename] != nil })
	if local < 0 || slices.Contains(f.reported, key) {
		return
	}
	f.reported = append(f.reported, key)
	if local > 0 {
		message = "at " + brief(trail[0]) + ", " + message
	}
	file := f.files[trail[local].Filename]
	f.pass.Report(analysis.Diagnostic{Pos: file.Pos(trail[local].Offset), Category: rule, Message: fmt.Sprintf("%s (%s)", message, rule)})
}

// brief names a line by its file and that file's folder.
func brief(p token.Position) string {
	return fmt.Sprintf("%s/%s:%d", filepath.Base(filepath.Dir(p.Filename)), filepath.Base(p.Filename), p.Line)
}
