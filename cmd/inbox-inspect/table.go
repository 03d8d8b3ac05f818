package main

import (
	"fmt"
	"strings"

	"github.com/mattn/go-runewidth"
)

const (
	// heldRows is how many rows decide the widths. Later ones are printed as they come.
	heldRows = 1000
	// maxPadding keeps one long value from pushing the next column away in every row.
	maxPadding = 72
	// ample is a width that shows the gist of a value, and narrowest one below which a column is of no use.
	ample, narrowest = 36, 12
	gap              = "  "
)

// yielding is what a column does in a terminal that is too narrow.
type yielding int

const (
	keeps      yielding = iota // for what is copied into the next command
	shrinks                    // is cut short
	expendable                 // is cut short, and then left out
	repeated                   // says what another column does, so it is left out first
)

type column struct {
	title  string
	yields yielding
	right  bool

	width           int
	clipped, hidden bool
}

// table aligns rows in bounded memory. Only a terminal has values cut short.
type table struct {
	out     *screen
	indent  string
	columns []column
	held    [][]string
	flowing bool
}

func (s *screen) table(indent string, columns ...column) *table {
	t := &table{out: s, indent: indent, columns: columns}
	titles := make([]string, len(columns))
	for i, c := range columns {
		titles[i] = c.title
	}
	t.row(titles...)
	return t
}

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = escape(cell)
	}
	if t.flowing {
		t.print(plain, cells)
		return
	}
	for i, cell := range cells {
		t.columns[i].width = max(t.columns[i].width, min(runewidth.StringWidth(cell), maxPadding))
	}
	if t.held = append(t.held, cells); len(t.held) > heldRows {
		t.end()
	}
}

// end prints the rows held so far. A table without rows prints nothing.
func (t *table) end() {
	if len(t.held) < 2 {
		return
	}
	if width, _ := t.out.size(); width > 0 {
		t.fit(width)
	}
	t.print(bold, t.held[0])
	for _, cells := range t.held[1:] {
		t.print(plain, cells)
	}
	t.held, t.flowing = nil, true
}

func (t *table) fit(width int) {
	excess := len(t.indent) - len(gap) - width
	for _, c := range t.columns {
		excess += c.width + len(gap)
	}
	// Long text gives way before anything is left out.
	for i := range t.columns {
		if c := &t.columns[i]; c.yields != keeps {
			cut := max(min(c.width-ample, excess), 0)
			c.width, excess = c.width-cut, excess-cut
		}
	}
	for _, turn := range []yielding{repeated, expendable, shrinks} {
		for i := len(t.columns) - 1; i >= 0; i-- {
			c := &t.columns[i]
			c.clipped = c.yields != keeps
			spare := max(c.width-narrowest, 0)
			switch {
			case c.yields != turn || excess <= 0:
			case turn == repeated || turn == expendable && spare < excess:
				c.hidden, excess = true, excess-c.width-len(gap)
			default:
				cut := min(spare, excess)
				c.width, excess = c.width-cut, excess-cut
			}
		}
	}
}

func (t *table) print(look style, cells []string) {
	shown := make([]string, 0, len(cells))
	for i, c := range t.columns {
		cell := cells[i]
		if c.clipped {
			cell = clip(cell, c.width)
		}
		switch {
		case c.hidden:
		case c.right:
			shown = append(shown, runewidth.FillLeft(cell, c.width))
		default:
			shown = append(shown, runewidth.FillRight(cell, c.width))
		}
	}
	fmt.Fprintln(t.out, t.indent+t.out.paint(look, strings.TrimRight(strings.Join(shown, gap), " ")))
}
