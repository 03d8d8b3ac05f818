package operation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/step"
)

const (
	defaultResumeAfter = 30 * time.Second
	defaultSweepEvery  = 5 * time.Second
)

func (o *Operation[In, Out]) compileSteps() (err error) {
	b := o.binding
	if !b.declared.Steps {
		return nil
	}
	b.shape.Input, b.resume = steprun.Shape("", reflect.TypeFor[In]()), o.resume
	if o.keptInputs, err = codec.For[In](&b.stored); err != nil {
		return fmt.Errorf("it declares `steps`, so its input is kept: %w", err)
	}
	return nil
}

// Path declares the steps on one way through the handler, in order, for
// [Component.StepShapes]. Call it before Start, once for each way that is not
// the beginning of another. Start reports a path that breaks a rule of steps.
func (o *Operation[In, Out]) Path(steps ...step.Declared) *Operation[In, Out] {
	b := o.binding
	declared := make([]*steprun.Step, len(steps))
	for i, s := range steps {
		d := s.Declaration()
		declared[i] = &steprun.Step{Name: d.Name, Kind: steprecord.Kind(d.Kind), Shape: d.Shape, LargeOutput: d.LargeOutput, Err: d.Err}
	}
	path, err := steprun.Path(declared)
	if !b.declared.Steps {
		err = errors.New("it has a path of steps, but does not declare `steps: true`")
	}
	b.report(b.name, err)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shape.Paths = append(b.shape.Paths, path)
	return o
}

// StepShapes describes, as JSON, the input and the paths of each operation with
// steps. Before a deploy, an operator checks the unfinished runs against it.
// It needs no database, keys or Start.
func (c *Component) StepShapes() ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := errors.Join(c.problems...); err != nil {
		return nil, err
	}
	shapes := steprecord.Shapes{Collection: c.manifest.Collection(), Operations: map[string]steprecord.OperationShape{}}
	for _, b := range c.bindings {
		if b.declared.Steps {
			shapes.Operations[b.name] = b.shape
		}
	}
	return json.MarshalIndent(shapes, "", "  ")
}

// SweepSteps makes one pass over the step records, as the component does in the
// background: it counts them, raises alerts, erases old ones, and tries to
// finish the runs that are due. It returns when those tries have ended.
func (c *Component) SweepSteps(ctx context.Context) error {
	if !c.started.Load() {
		return fmt.Errorf("%w: the component has not been started", call.ErrStopped)
	}
	if err := c.service.Gate.Enter(false); err != nil {
		return err
	}
	defer c.service.Gate.Leave()
	if c.steps == nil {
		return nil
	}
	return c.steps.Sweep(ctx)
}

func (c *Component) hasSteps() bool {
	return slices.ContainsFunc(c.bindings, func(b *binding) bool { return b.declared.Steps })
}

func (c *Component) checkSteps() error {
	if !c.hasSteps() {
		return nil
	}
	if _, err := steprecord.NewKeys(c.config.Steps.Keys); err != nil {
		return fmt.Errorf("an operation declares `steps`, which need Config.Steps.Keys: %w", err)
	}
	if c.config.Steps.ResumeAfter < 0 {
		return errors.New("the pause Config.Steps.ResumeAfter is negative")
	}
	return nil
}

// startSteps is the last part of Start that can fail.
func (c *Component) startSteps(ctx context.Context) (err error) {
	if !c.hasSteps() {
		return nil
	}
	config := c.config.Steps
	settings := steprun.Settings{
		Application: cmp.Or(config.Application, c.service.Store.Database().Name()),
		Environment: config.Environment,
		ResumeAfter: cmp.Or(config.ResumeAfter, defaultResumeAfter),
		SweepEvery:  cmp.Or(config.SweepEvery, defaultSweepEvery),
		Resume:      map[string]steprun.Resumer{},
	}
	if settings.Keys, err = steprecord.NewKeys(config.Keys); err != nil {
		return err
	}
	for _, b := range c.bindings {
		if b.declared.Steps {
			settings.Resume[b.name] = b.resume
		}
	}
	if config.OnAlert != nil {
		settings.Alert = func(run *steprecord.Run) {
			defer call.Recover(&c.service.Log, "OnAlert", new(error))
			config.OnAlert(step.Alert{ID: run.ID, Operation: run.Operation, State: string(run.State), Started: run.Started})
		}
	}
	c.steps, err = steprun.Start(ctx, c.service, settings)
	return err
}

// drain waits for the calls under way.
func (c *Component) drain(ctx context.Context) error {
	if c.steps == nil {
		return c.service.Gate.Close(ctx)
	}
	return c.steps.Stop(ctx, c.service.Gate.Close)
}
