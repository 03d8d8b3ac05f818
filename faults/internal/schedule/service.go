package schedule

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oncebox/oncebox/faults/internal/cluster"
	"github.com/oncebox/oncebox/internal/testkit/wire"
)

// ambushes is how often a service is stopped in the hope of finding it inside a transaction.
const ambushes = 20

// ambush stops an instance, and lets it go again until MongoDB shows that it was stopped with a transaction open.
func (s *strike) ambush(ctx context.Context, victim *cluster.Instance, stop, resume func() error) (at time.Time, caught bool, err error) {
	for range ambushes {
		at = time.Now()
		if err := stop(); err != nil {
			return at, false, err
		}
		// Commands that are on their way may still end the transaction.
		cluster.Sleep(ctx, 50*time.Millisecond)
		open, err := s.cluster.Transactions(ctx)
		if slices.ContainsFunc(open, func(t cluster.Transaction) bool { return t.AppName == victim.Name() }) {
			return at, true, nil
		}
		if err := errors.Join(err, resume()); err != nil {
			return at, false, err
		}
		cluster.Sleep(ctx, s.around(50*time.Millisecond))
	}
	return at, false, nil
}

func (s *strike) killService(ctx context.Context) (bool, error) {
	victim := pick(s, s.cluster.Instances)
	at, caught, err := s.ambush(ctx, victim, victim.Process().Freeze, victim.Process().Thaw)
	if !caught {
		return false, err
	}
	victim.Process().Kill()
	s.measureStall(ctx, at)
	return true, victim.Respawn()
}

func (s *strike) pauseService(ctx context.Context) (bool, error) {
	victim := pick(s, s.cluster.Instances)
	return s.suspend(ctx, victim, victim.Process().Freeze, victim.Process().Thaw)
}

// cutOffService keeps an instance from MongoDB. What it sent meanwhile arrives late.
func (s *strike) cutOffService(ctx context.Context) (bool, error) {
	victim := pick(s, s.cluster.Instances)
	each := func(act func(*wire.Proxy)) func() error {
		return func() error {
			for _, link := range victim.Links {
				act(link)
			}
			return nil
		}
	}
	return s.suspend(ctx, victim, each((*wire.Proxy).BlackHole), each((*wire.Proxy).Heal))
}

func (s *strike) suspend(ctx context.Context, victim *cluster.Instance, stop, resume func() error) (bool, error) {
	at, caught, err := s.ambush(ctx, victim, stop, resume)
	if !caught {
		return false, err
	}
	s.measureStall(ctx, at)
	return true, resume()
}

// restartBroker kills RabbitMQ with events under way. It starts again on the same data.
func (s *strike) restartBroker(ctx context.Context) (bool, error) {
	before := s.cluster.Broker.PID()
	err := s.cluster.Broker.Restart(ctx)
	return s.cluster.Broker.PID() != before, err
}
