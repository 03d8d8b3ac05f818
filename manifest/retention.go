package manifest

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// How long a call is remembered.
const (
	MinRetention     = 600 * time.Second // a broker alone repeats a call for about this long
	DefaultRetention = 3600 * time.Second
	MaxRetention     = 100 * 365 * 24 * time.Hour
)

const retentionVariable = "TOA_INBOX_RETENTION"

// Window is how long a duplicate of a call is recognised.
type Window struct {
	Duration time.Duration
	Source   string // where it was stated, for people to read
}

// DeploymentWindow returns the window of operations that declare "once: true".
// It is the first that is stated of: configured, the context (which may be nil),
// TOA_INBOX_RETENTION and DefaultRetention. One that is out of range is an error.
func DeploymentWindow(configured time.Duration, context *Context) (Window, error) {
	window := Window{Duration: DefaultRetention, Source: "the default"}
	var err error
	switch variable := strings.TrimSpace(os.Getenv(retentionVariable)); {
	case configured != 0:
		window = Window{Duration: configured, Source: "Config"}
	case context != nil && context.InboxRetention != 0:
		window = Window{Duration: context.InboxRetention, Source: strings.TrimSuffix("inbox.retention in "+context.File, " in ")}
	case variable != "":
		window.Source = retentionVariable
		if window.Duration, err = parseSeconds(variable, "a whole number of seconds", MinRetention); err != nil {
			return Window{}, fmt.Errorf("%s %w", retentionVariable, err)
		}
	}
	if err := checkRange(window.Duration, MinRetention); err != nil {
		return Window{}, fmt.Errorf("the retention from %s is %s, but %w", window.Source, window.Duration, err)
	}
	return window, nil
}

// Window returns the operation's own window if it states one, and otherwise the deployment's.
func (o *Operation) Window(deployment Window) Window {
	if o == nil || o.Retention == 0 {
		return deployment
	}
	source := fmt.Sprintf("once: %d", o.Retention/time.Second)
	if o.file != "" {
		source += " in " + o.file
	}
	return Window{Duration: o.Retention, Source: source}
}

func checkRange(retention, least time.Duration) error {
	switch {
	case retention < MinRetention && least == MinRetention:
		return errors.New("must be at least 600 seconds, since a broker alone can repeat a call for ten minutes")
	case retention < least:
		return errors.New("must be at least 1 second")
	case retention > MaxRetention:
		return fmt.Errorf("must be at most %d seconds (100 years)", MaxRetention/time.Second)
	case retention%time.Second != 0:
		return errors.New("must be a whole number of seconds")
	}
	return nil
}

// A leading zero is left out because YAML versions disagree on whether it means octal.
var secondsPattern = regexp.MustCompile(`^[-+]?(0|[1-9](_?\d)*)(\.0)?$`)

// parseSeconds returns an error that reads on from the name of the setting.
func parseSeconds(text, expected string, least time.Duration) (time.Duration, error) {
	if !secondsPattern.MatchString(text) {
		return 0, fmt.Errorf("must be %s, not %s; %s", expected, quote(text), suggestSeconds(text))
	}
	// Too many digits give an infinity, which is out of range like any large number.
	seconds, _ := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	retention := time.Duration(min(max(seconds, -1), MaxRetention.Seconds()+1)) * time.Second
	if err := checkRange(retention, least); err != nil {
		return 0, fmt.Errorf("is %s, but %w", shorten(text, maxQuoted), err)
	}
	return retention, nil
}

func suggestSeconds(text string) string {
	duration, err := time.ParseDuration(text)
	if err == nil && checkRange(duration, MinRetention) == nil {
		return fmt.Sprintf("write %d", duration/time.Second)
	}
	return "write plain digits, such as 86400 for a day"
}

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
		retention, err := parseSeconds(text, expected, least)
		if err != nil {
			r.problem(f.key, "%s %v", quote(f.name), err)
		}
		return retention
	}
	return 0
}
