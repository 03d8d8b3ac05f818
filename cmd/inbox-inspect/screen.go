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

// screen is the output. Its methods escape all text, so no command has to.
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

func (s *screen) blank() { s.WriteByte('\n') }

// labelled prints text after a label of a given width, and wraps it between words.
func (s *screen) labelled(look style, label string, labelWidth int, text string) {
	width, _ := s.size()
	line, used := s.paint(look, runewidth.FillRight(escape(label), labelWidth)), labelWidth
	for i, word := range strings.Split(escape(text), " ") {
		needed := 1 + runewidth.StringWidth(word)
		if i > 0 && width > 0 && used+needed > width {
			fmt.Fprintln(s, line)
			line, used = strings.Repeat(" ", labelWidth), labelWidth
		}
		line, used = line+" "+word, used+needed
	}
	fmt.Fprintln(s, line)
}

// field prints one line of a description.
func (s *screen) field(name, value string) { s.labelled(plain, "  "+name, 12, value) }

// slowly runs work, and says on the error output that it is under way if it takes long.
func slowly[T any](what string, work func() (T, error)) (T, error) {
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
				progress.WriteString(erase)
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
