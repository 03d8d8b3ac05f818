package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A mistyped command line may have a password anywhere in it, so the errors of
// this file repeat nothing of it but plain words.
var (
	connectionString = regexp.MustCompile(`(?i)mongodb(\+srv)?:/`)
	plainWord        = regexp.MustCompile(`^[a-z][a-z-]{0,19}$`)
)

// takeURI keeps the value of --uri and blanks it in the arguments, which cobra
// quotes in some of its errors.
func (t *target) takeURI(args []string) ([]string, error) {
	args = append([]string{}, args...)
	for i, arg := range args {
		if value, ok := strings.CutPrefix(arg, "--uri="); ok {
			t.uri, args[i] = &value, "--uri="
		} else if i > 0 && args[i-1] == "--uri" {
			t.uri, args[i] = &arg, "..."
		} else if connectionString.MatchString(arg) {
			return nil, usage("argument %d holds a connection string; give that as --uri URI, or in MONGODB_URI", i+1)
		}
	}
	return args, nil
}

// asksForJSON decides the form of an error that comes before flags are parsed.
func asksForJSON(args []string) bool {
	return slices.Contains(args, "--json") || slices.Contains(args, "--json=true")
}

func flagError(cmd *cobra.Command, err error) error {
	problem := "a flag is unknown or malformed"
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		problem = fmt.Sprintf("--%s takes %s", invalid.GetFlag().Name, map[string]string{
			"bool":     "no value",
			"int64":    "a whole number",
			"duration": "a duration, such as 5s",
			"time":     "an age, such as 90m or 2d, or a time, such as 2006-01-02T15:04:05Z",
		}[invalid.GetFlag().Value.Type()])
	} else if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		problem = fmt.Sprintf("--%s needs a value", missing.GetFlag().Name)
	} else if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && plainWord.MatchString(unknown.GetSpecifiedName()) {
		dashes := "--"
		if unknown.GetSpecifiedShortnames() != "" {
			dashes = "-"
		}
		problem = "unknown flag " + dashes + unknown.GetSpecifiedName()
	}
	return usage("%s; see %s --help", problem, cmd.CommandPath())
}

// group makes a command that only leads to others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2, DisableFlagsInUseLine: true}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		problem := "name a command"
		if len(args) > 0 {
			problem = "unknown command"
			if plainWord.MatchString(args[0]) {
				problem += " " + strconv.Quote(args[0])
			}
		}
		names := make([]string, len(commands))
		for i, command := range commands {
			names[i] = command.Name()
		}
		return usage("%s; there are %s; see %s --help", problem, strings.Join(names, ", "), cmd.CommandPath())
	}
	cmd.AddCommand(commands...)
	return cmd
}

// arguments accepts from least to most arguments. It also refuses empty ones and
// empty flags: an unset shell variable must not widen what a command selects.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) (err error) {
		if len(args) < least || len(args) > most {
			return usage("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		if slices.Contains(args, "") {
			return usage("an argument is empty; usage: %s", cmd.UseLine())
		}
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			if flag.Value.String() == "" && !slices.Contains([]string{"uri", "caller", "env"}, flag.Name) {
				err = usage("--%s is empty", flag.Name)
			}
		})
		return err
	}
}

// moment is a flag that holds a time, or an age to count back from the server's clock.
type moment struct {
	text string
	at   time.Time
	age  time.Duration
}

func (m *moment) String() string { return m.text }
func (m *moment) Type() string   { return "time" }

func (m *moment) Set(text string) (err error) {
	*m = moment{text: text}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if m.at, err = time.Parse(layout, text); err == nil {
			return nil
		}
	}
	if days, ok := strings.CutSuffix(text, "d"); ok {
		count, err := strconv.ParseUint(days, 10, 16)
		m.age = time.Duration(count) * day
		return err
	}
	if m.age, err = time.ParseDuration(text); m.age < 0 {
		return errors.New("an age is not negative")
	}
	return err
}

// time is zero if the flag was not given.
func (m *moment) time(now time.Time) time.Time {
	if m.text == "" || !m.at.IsZero() {
		return m.at
	}
	return now.Add(-m.age)
}
