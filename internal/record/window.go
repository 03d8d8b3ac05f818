package record

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/oncebox/oncebox/internal/seconds"
	"github.com/oncebox/oncebox/manifest"
)

// Window is how long a duplicate of a call is recognised.
type Window struct {
	Duration time.Duration
	Source   string // where it was stated, for people to read
}

// WindowOfDeployment returns the window of operations that declare "once: true".
// It is the first that is stated of: configured, the context (which may be nil),
// TOA_INBOX_RETENTION and manifest.DefaultRetention. One that is out of range is an error.
func WindowOfDeployment(configured time.Duration, context *manifest.Context) (Window, error) {
	window := Window{Duration: manifest.DefaultRetention, Source: "the default"}
	var err error
	switch variable := strings.TrimSpace(os.Getenv(seconds.Variable)); {
	case configured != 0:
		window = Window{Duration: configured, Source: "Config"}
	case context != nil && context.InboxRetention != 0:
		window = Window{Duration: context.InboxRetention, Source: strings.TrimSuffix("inbox.retention in "+context.File, " in ")}
	case variable != "":
		window.Source = seconds.Variable
		if window.Duration, err = seconds.Parse(variable, "a whole number of seconds", seconds.Min); err != nil {
			return Window{}, fmt.Errorf("%s %w", seconds.Variable, err)
		}
	}
	if err := seconds.Check(window.Duration, seconds.Min); err != nil {
		return Window{}, fmt.Errorf("the retention from %s is %s, but %w", window.Source, window.Duration, err)
	}
	return window, nil
}

// For returns the operation's own window if it states one, and otherwise w. file is its manifest's, if any.
func (w Window) For(o *manifest.Operation, file string) Window {
	if o.Retention == 0 {
		return w
	}
	return Window{Duration: o.Retention, Source: strings.TrimSuffix(fmt.Sprintf("once: %d in %s", o.Retention/time.Second, file), " in ")}
}
