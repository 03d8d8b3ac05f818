package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"
)

const (
	day = 24 * time.Hour
	// missing stands for a value that a record does not have.
	missing = "-"
)

// escape spells out what a terminal would obey or hide: control characters,
// bidirectional overrides, zero-width characters and bytes that are not UTF-8.
func escape(text string) string {
	if printable(text) {
		return text
	}
	literal := strconv.Quote(text)
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(literal[1 : len(literal)-1])
}

func printable(text string) bool {
	for _, r := range text {
		if (r < ' ' || r > '~') && (r == utf8.RuneError || !unicode.IsPrint(r)) {
			return false
		}
	}
	return true
}

// clip cuts text to a width in terminal cells.
func clip(text string, width int) string {
	if len(text) <= width {
		return text
	}
	return runewidth.Truncate(text, width, "…")
}

func orMissing(text string) string {
	if text == "" {
		return missing
	}
	return text
}

// span writes a length of time in its two largest units.
func span(d time.Duration) string {
	d = d.Abs()
	units := []struct {
		name string
		size time.Duration
	}{{"d", day}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}}
	for i, large := range units[:len(units)-1] {
		if d < large.size {
			continue
		}
		text, small := fmt.Sprintf("%d%s", d/large.size, large.name), units[i+1]
		if rest := d % large.size / small.size; rest > 0 {
			text += fmt.Sprintf("%d%s", rest, small.name)
		}
		return text
	}
	return fmt.Sprintf("%ds", d/time.Second)
}

func relative(at, now time.Time) string {
	switch {
	case at.IsZero():
		return missing
	case at.Sub(now) >= time.Second:
		return "in " + span(at.Sub(now))
	}
	return span(now.Sub(at)) + " ago"
}

func age(at, now time.Time) string {
	if at.IsZero() {
		return missing
	}
	return span(max(now.Sub(at), 0))
}

func timestamp(at time.Time) string {
	if at.IsZero() {
		return missing
	}
	return at.UTC().Format(time.RFC3339)
}

// when gives a time both ways: one to match with logs, one to grasp.
func when(at, now time.Time) string {
	if at.IsZero() {
		return missing
	}
	return timestamp(at) + " (" + relative(at, now) + ")"
}

func count[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "x"):
		noun += "es"
	default:
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
