package step

import (
	"errors"
	"fmt"
	"time"

	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/steprun"
)

// Provider says how a provider treats a step. With only Window set, the step
// changes something and the provider honours its key.
//
// A step with none of Window, Repeatable and ReadOnly is unkeyed. It is never
// sent a second time, and must be its run's only changing step.
type Provider struct {
	// Window is how long the provider remembers a key. Zero means that it takes none.
	Window time.Duration
	// Repeatable marks a change that is safe to make again with no key, such as putting an object under a fixed name.
	Repeatable bool
	// ReadOnly marks a step that changes nothing. It is recorded only after the run's first change.
	ReadOnly bool
	// LargeOutput marks a step whose answers come near [MaxAnswer]. Its run may have only one changing step.
	LargeOutput bool
	// ReplaysFailures means that the provider keeps a fault under its key, as Stripe does a 500, so [ErrFault] parks the run.
	ReplaysFailures bool
	// MaxKeyLength is the longest key that the provider takes, at least 16. Zero means 36 or more.
	MaxKeyLength int
	// Connection names the account at the provider. It is part of the key.
	Connection string
}

func (p Provider) declare(name string) steprun.Step {
	d := steprun.Step{
		Name: name, Connection: p.Connection, Kind: steprecord.Unkeyed, Window: p.Window,
		MaxKeyLength: p.MaxKeyLength, ReplaysFailures: p.ReplaysFailures, LargeOutput: p.LargeOutput,
	}
	switch {
	case p.ReadOnly:
		d.Kind = steprecord.Read
	case p.Repeatable:
		d.Kind = steprecord.Repeatable
	case p.Window > 0:
		d.Kind = steprecord.Keyed
	}
	switch {
	case name == "" || record.CheckKey("", name) != nil:
		d.Err = fmt.Errorf("a name is 1 to %d bytes of UTF-8", record.MaxKey)
	case p.Window < 0 || p.Window > 0 && p.Window < time.Millisecond:
		d.Err = errors.New("its Window is negative or under a millisecond; give it a unit, as in 24 * time.Hour")
	case p.MaxKeyLength != 0 && p.MaxKeyLength < steprun.MinKeyLength:
		d.Err = fmt.Errorf("keys of fewer than %d characters could collide; declare it with no Window and no MaxKeyLength", steprun.MinKeyLength)
	}
	return d
}
