package rabbit_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/rabbit"
)

func TestAQueueThatACrashLeftLeaderlessIsNamedAndCanBeReplaced(t *testing.T) {
	t.Parallel()
	broker, err := servers.StartRabbit(t.Context())
	require.NoError(t, err)
	t.Cleanup(broker.Stop)
	s := siteAt(t, broker.URL)
	journal := s.journal(nil)
	require.NoError(t, s.consume(journal, rabbit.ConsumerConfig{}).Stop(t.Context()))

	// As if the crash had come before the broker saved its queues' registrations.
	broker.Kill()
	registers, err := filepath.Glob(filepath.Join(filepath.Dir(broker.LogPath()), "data/*/quorum/*/names.dets"))
	require.NoError(t, err)
	require.Len(t, registers, 1)
	require.NoError(t, os.Remove(registers[0]))
	require.NoError(t, broker.Restart(t.Context()))
	log, err := os.ReadFile(broker.LogPath())
	require.NoError(t, err)
	require.Contains(t, string(log), "name_not_registered")

	consumer, err := rabbit.NewConsumer(s.url, journal.Set, rabbit.ConsumerConfig{Exchange: s.name, Queue: s.name})
	require.NoError(t, err)
	for _, attempt := range []func(context.Context) error{
		consumer.Start,
		func(ctx context.Context) error {
			return s.publisher().Publish(ctx, outbox.Event{ID: "1", Label: poured})
		},
	} {
		// On a loaded machine the time may run out before the queue is reached.
		eventtest.Await(t, "an error that gives the remedy", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			err := attempt(ctx)
			return err != nil && strings.Contains(err.Error(), "without a leader: delete it")
		})
	}

	var deletions errgroup.Group
	for _, suffix := range []string{"", ".held", ".dead"} {
		channel := s.channel()
		deletions.Go(func() error {
			_, err := channel.QueueDelete(s.name+suffix, false, false, false)
			return err
		})
	}
	require.NoError(t, deletions.Wait())
	eventtest.Start(t, consumer)
	s.relayedPots(outbox.Config{}).Pour(t, "a")
	journal.AwaitLines(t, "a", 1)
}
