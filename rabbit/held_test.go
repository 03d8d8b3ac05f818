package rabbit_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/rabbit"
)

// sendLines sends the entry "a" the lines from first to last.
func (s site) sendLines(channel *amqp.Channel, first, last int) {
	for n := first; n <= last; n++ {
		s.send(channel, strconv.Itoa(n), fmt.Sprintf(`{"n":%d}`, n))
	}
}

// overtake sends the entry "b" a message, and waits for its line.
func (s site) overtake(channel *amqp.Channel, journal *eventtest.Journal) {
	s.sendTo(channel, "b", "other", `{"n":0}`)
	journal.AwaitLines(s, "b", 0)
}

func TestAStuckEntryThatFillsThePrefetchHoldsUpNoOther(t *testing.T) {
	s := newSite(t)
	const backlog = 600 // over the default prefetch
	mended := make(chan struct{})
	var calls atomic.Int64
	journal := s.journal(func(_ context.Context, in eventtest.Poured) error {
		if in.N == 1 {
			calls.Add(1)
			<-mended
		}
		return nil
	})
	s.consume(journal, rabbit.ConsumerConfig{Timeout: 2 * eventtest.Patience, Backoff: []time.Duration{}})
	channel := s.channel()
	func() {
		defer close(mended)
		s.sendLines(channel, 1, backlog)
		s.overtake(channel, journal)
	}()
	s.sendLines(channel, backlog+1, backlog+20)
	journal.AwaitLines(t, "a", eventtest.UpTo(backlog+20)...)
	require.EqualValues(t, 1, calls.Load())
}

func TestAnotherInstanceTakesOverAHeldBacklogInOrder(t *testing.T) {
	t.Parallel()
	// With nothing in the main queue, no message tells the next instance that its turn has come.
	for name, later := range map[string]int{"idle": 0, "busy": 20} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			const backlog = 40
			config := rabbit.ConsumerConfig{Backoff: []time.Duration{2 * eventtest.Patience}, Prefetch: 8}
			broken := s.journal(func(_ context.Context, in eventtest.Poured) error {
				if in.N == 1 {
					return errors.New("out of ink")
				}
				return nil
			})
			first, channel := s.consume(broken, config), s.channel()
			s.sendLines(channel, 1, backlog)
			s.overtake(channel, broken)
			if later == 0 {
				eventtest.Await(t, "the move", func() bool {
					held, err := channel.QueueDeclarePassive(s.name+".held", true, false, false, false, nil)
					return err == nil && held.Messages == backlog-config.Prefetch
				})
			}
			require.NoError(t, first.Stop(t.Context()))

			s.sendLines(channel, backlog+1, backlog+later)
			journal := s.journal(nil)
			s.consume(journal, config)
			journal.AwaitLines(t, "a", eventtest.UpTo(backlog+later)...)
			_, found, err := channel.Get(s.name+".dead", true)
			require.NoError(t, err)
			require.False(t, found)
		})
	}
}

func TestABacklogThatKeepsFailingIsDeadLetteredInOrder(t *testing.T) {
	s := newSite(t)
	const backlog = 100
	journal := s.journal(func(context.Context, eventtest.Poured) error { return errors.New("out of ink") })
	// With a whole schedule for each, the backlog would outlast the test's patience.
	s.consume(journal, rabbit.ConsumerConfig{Backoff: []time.Duration{2 * time.Second}, Prefetch: 8})
	channel := s.channel()
	s.sendLines(channel, 1, backlog)
	began := time.Now()
	for n := 1; n <= backlog-8; n++ {
		letter := s.take(channel, s.name+".dead")
		require.Equal(t, strconv.Itoa(n), letter.MessageId)
		require.NotContains(t, letter.Headers, "oncebox-held")
		require.Less(t, time.Since(began), eventtest.Patience)
	}
}
