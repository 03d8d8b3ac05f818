package main

import (
	"context"
	"fmt"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncebox/oncebox/chain"
)

const stepsEach = 3

var stepNames = [stepsEach]string{"first", "second", "third"}

// amount is the input, the reply, and each step's request and answer.
type amount struct {
	Cents int64 `json:"cents"`
}

// side is one of the two systems.
type side struct {
	name string
	// run makes the workflow with this identity, and waits for its durable result.
	run func(ctx context.Context, id string, in amount) (amount, error)
	// finished asks the database how many workflows it holds as finished.
	finished func(context.Context) (int64, error)
	stop     func()

	began, sent atomic.Int64
}

// provider is the work of every step.
func (s *side) provider(request amount) (amount, error) {
	s.sent.Add(1)
	return amount{request.Cents + 1}, nil
}

type load struct {
	callers int
	length  time.Duration
}

// measure returns workflows a second, after checking the replies, the steps sent and the database.
func (l load) measure(ctx context.Context, s *side) (float64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	before, start := s.began.Load(), time.Now()
	var callers sync.WaitGroup
	for range l.callers {
		callers.Go(func() {
			pprof.SetGoroutineLabels(pprof.WithLabels(ctx, pprof.Labels("side", s.name)))
			for ctx.Err() == nil && time.Since(start) < l.length {
				if err := s.call(ctx, string(chain.New()), s.began.Add(1)); err != nil {
					fail(err)
				}
			}
		})
	}
	callers.Wait()
	rate := float64(s.began.Load()-before) / time.Since(start).Seconds()
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return rate, s.check(ctx)
}

func (s *side) call(ctx context.Context, id string, cents int64) error {
	reply, err := s.run(ctx, id, amount{cents})
	if err == nil && reply.Cents != cents+stepsEach {
		err = fmt.Errorf("a workflow answered %d, not %d", reply.Cents, cents+stepsEach)
	}
	return err
}

func (s *side) check(ctx context.Context) error {
	// One more workflow, twice: the second must send nothing.
	id, cents := string(chain.New()), s.began.Add(1)
	for range 2 {
		if err := s.call(ctx, id, cents); err != nil {
			return err
		}
	}
	finished, err := s.finished(ctx)
	if began, sent := s.began.Load(), s.sent.Load(); err == nil && (finished != began || sent != stepsEach*began) {
		err = fmt.Errorf("%d workflows sent %d steps, and the database has %d finished", began, sent, finished)
	}
	return err
}
