package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"
)

// MaxProblems is how many problems are reported for one file.
const MaxProblems = 100

const (
	maxQuoted  = 80
	maxMessage = 1000
)

// Problem is one mistake in a file.
type Problem struct {
	File      string // empty for text given to Parse
	Line      int    // 0 if it concerns the whole file
	Operation string // empty outside an operation
	Message   string // what is wrong, and the fix
}

// Error returns the problem as file:line: operation: message.
func (p Problem) Error() string {
	text := cmp.Or(p.File, "manifest")
	if p.Line > 0 {
		text += ":" + strconv.Itoa(p.Line)
	}
	if p.Operation != "" {
		text += ": operation " + quote(p.Operation)
	}
	return text + ": " + p.Message
}

// Error lists what is wrong with a file, in the order of its lines.
type Error struct {
	Problems []Problem
	More     bool // there are more than MaxProblems
}

// Error returns one line for each problem.
func (e *Error) Error() string {
	var lines []string
	for _, problem := range e.Problems {
		lines = append(lines, problem.Error())
	}
	if e.More {
		lines = append(lines, "and more problems")
	}
	return strings.Join(lines, "\n")
}

// problem reports a mistake at a node, unless that node has been reported as misplaced.
func (r *reader) problem(at *yaml.Node, format string, args ...any) {
	if !r.misplaced[at] {
		r.problemIn(r.fileAt(at), at.Line, format, args...)
	}
}

func (r *reader) fileAt(node *yaml.Node) string { return cmp.Or(r.fileOf[node], r.file) }

func (r *reader) problemAtLine(line int, format string, args ...any) {
	r.problemIn(r.file, line, format, args...)
}

func (r *reader) problemIn(file string, line int, format string, args ...any) {
	if len(r.problems) > MaxProblems {
		return
	}
	// Libraries repeat the file's text in their messages, and it must not steer a terminal.
	message := strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return ' '
	}, shorten(fmt.Sprintf(format, args...), maxMessage))
	// What several operations share through an anchor or a forward is one mistake.
	if !slices.ContainsFunc(r.problems, func(p Problem) bool { return p.File == file && p.Line == line && p.Message == message }) {
		r.problems = append(r.problems, Problem{File: file, Line: line, Operation: r.operation, Message: message})
	}
}

func (r *reader) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) })
	return &Error{Problems: r.problems[:min(len(r.problems), MaxProblems)], More: len(r.problems) > MaxProblems}
}

func quote(text string) string {
	return strconv.Quote(shorten(text, maxQuoted))
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
