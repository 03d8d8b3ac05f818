package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// style is a parameter of a terminal's "select graphic rendition" sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// screen is the output. Its lines, fields and tables escape their text, so no command has to.
// A failed write is reported by Flush.
type screen struct {
	*bufio.Writer
	file             *os.File
	terminal, colour bool
	// listing is whether a JSON list has been begun and not ended.
	listing bool
}

func newScreen(file *os.File) *screen {
	terminal := term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return &screen{Writer: bufio.NewWriter(file), file: file, terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == ""}
}

// size is zero unless the output is a terminal.
func (s *screen) size() (width, height int) {
	width, height, _ = term.GetSize(int(s.file.Fd()))
	return width, height
}

func (s *screen) paint(look style, escaped string) string {
	if !s.colour || look == plain {
		return escaped
	}
	return "\x1b[" + string(look) + "m" + escaped + "\x1b[0m"
}

func (s *screen) line(look style, format string, args ...any) {
	fmt.Fprintln(s, s.paint(look, escape(fmt.Sprintf(format, args...))))
}

// put is for text that is already escaped.
func (s *screen) put(text string) { _, _ = s.WriteString(text) }

func (s *screen) blank() { s.put("\n") }

// labelled prints text after a label of a given width.
func (s *screen) labelled(look style, label string, labelWidth int, text string) {
	s.wrap(s.paint(look, runewidth.FillRight(escape(label), labelWidth))+" ", labelWidth+1, text)
}

func (s *screen) paragraph(text string) { s.wrap("", 0, text) }

// wrap breaks text between words to fit a terminal. lead is indent cells wide.
func (s *screen) wrap(lead string, indent int, text string) {
	width, _ := s.size()
	s.put(lead)
	used := indent
	for i, word := range strings.Split(escape(text), " ") {
		needed := runewidth.StringWidth(word)
		if i > 0 && width > 0 && used+1+needed > width {
			s.put("\n" + strings.Repeat(" ", indent))
			used = indent
		} else if i > 0 {
			s.put(" ")
			used++
		}
		s.put(word)
		used += needed
	}
	s.blank()
}

// field prints one line of a description.
func (s *screen) field(name, value string) { s.labelled(plain, "  "+name, 12, value) }

// slowly runs work, and says on the error output that it is under way if it takes long.
func slowly(what string, work func() error) error {
	progress, began := newScreen(os.Stderr), time.Now()
	interval := 3 * time.Second
	if progress.terminal {
		interval = time.Second
	}
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		defer progress.Flush()
		for erase := ""; ; progress.Flush() {
			select {
			case <-done:
				progress.put(erase)
				return
			case <-time.After(interval):
			}
			if progress.terminal {
				erase = "\r\x1b[K"
				fmt.Fprintf(progress, "%s%s (%s)", erase, clip(escape(what), 60), span(time.Since(began)))
			} else {
				progress.line(plain, "%s (%s)", what, span(time.Since(began)))
			}
		}
	}()
	defer func() { close(done); <-stopped }()
	return work()
}
