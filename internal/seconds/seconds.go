// Package seconds reads a retention as manifests, contexts and the environment state it.
package seconds

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Variable is where the environment states one.
const Variable = "TOA_INBOX_RETENTION"

// The range of an inbox's retention.
const (
	Min = 600 * time.Second
	Max = 100 * 365 * 24 * time.Hour
)

// Check returns an error that reads on from "but".
func Check(retention, least time.Duration) error {
	switch {
	case retention < Min && least == Min:
		return errors.New("must be at least 600 seconds, since a broker alone can repeat a call for ten minutes")
	case retention < least:
		return errors.New("must be at least 1 second")
	case retention > Max:
		return fmt.Errorf("must be at most %d seconds (100 years)", Max/time.Second)
	case retention%time.Second != 0:
		return errors.New("must be a whole number of seconds")
	}
	return nil
}

// A leading zero is left out because YAML versions disagree on whether it means octal.
var pattern = regexp.MustCompile(`^[-+]?(0|[1-9](_?\d)*)(\.0)?$`)

// Parse returns an error that reads on from the name of the setting.
func Parse(text, expected string, least time.Duration) (time.Duration, error) {
	if !pattern.MatchString(text) {
		return 0, fmt.Errorf("must be %s, not %.81q; %s", expected, text, suggest(text))
	}
	// Too many digits give an infinity, which is out of range like any large number.
	seconds, _ := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	retention := time.Duration(min(max(seconds, -1), Max.Seconds()+1)) * time.Second
	if err := Check(retention, least); err != nil {
		return 0, fmt.Errorf("is %.81s, but %w", text, err)
	}
	return retention, nil
}

func suggest(text string) string {
	duration, err := time.ParseDuration(text)
	if err == nil && Check(duration, Min) == nil {
		return fmt.Sprintf("write %d", duration/time.Second)
	}
	return "write plain digits, such as 86400 for a day"
}
