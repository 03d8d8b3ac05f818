package manifest

import (
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/oncebox/oncebox/internal/seconds"
)

// How long a call is remembered.
const (
	MinRetention     = seconds.Min // a broker alone repeats a call for about this long
	DefaultRetention = 3600 * time.Second
	MaxRetention     = seconds.Max
)

func (r *reader) seconds(f field, expected string, least time.Duration) time.Duration {
	text := shorten(f.value.Value, maxQuoted) // no number of seconds is that long
	switch word := strings.ToLower(text); {
	case f.value.Kind != yaml.ScalarNode || f.empty():
		r.problem(f.key, "%s must be %s, not %s", quote(f.name), expected, describe(f.value))
	case f.name == "once" && (word == "true" || word == "yes" || word == "on" || word == "y"):
		r.problem(f.key, `"once" is the text %s; write once: true, without quotes`, quote(text))
	case f.name == "once" && (word == "false" || word == "no" || word == "off" || word == "n"):
		r.problem(f.key, `"once" is the text %s; write once: false, without quotes`, quote(text))
	default:
		// Digits in quotes can mean nothing else.
		retention, err := seconds.Parse(text, expected, least)
		if err != nil {
			r.problem(f.key, "%s %v", quote(f.name), err)
		}
		return retention
	}
	return 0
}
