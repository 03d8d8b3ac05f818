package tracked_test

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/outbox"
)

// published relays a shop's outbox until it has given n events.
func published(t *testing.T, s *shop, n int) []outbox.Event {
	var recorder eventtest.Recorder
	eventtest.Start(t, eventtest.NewRelay(t, s.box, &recorder, outbox.Config{}))
	eventtest.Await(t, "the events", func() bool { return len(recorder.Events()) >= n })
	require.Equal(t, n, count(t, s.db.Collection("orders_outbox")))
	return recorder.Events()
}

func TestAKeyOrdersEventsAcrossCallsAndInstances(t *testing.T) {
	t.Parallel()
	const calls = 120
	keys := []string{"a", "b"}
	s := newShop(t, Account{ID: "a"}, Account{ID: "b"}, Account{ID: "log"})
	instances := []*shop{s, s.another()}
	// Each call arrives on both instances. Some refuse, and some use the driver and so commit by themselves.
	errs := together(2*calls, func(arrival int) error {
		s, call := instances[arrival%2], arrival/2
		return errorOf(ask(s, chain.Of(strconv.Itoa(call)), func(ctx context.Context) (bool, error) {
			account := must(s.accounts.Get(ctx, keys[call%2]))
			for range 2 {
				account.Balance++
				inside.NoError(outbox.EmitFor(ctx, account.ID, "counted", account.Balance))
			}
			switch call % 12 {
			case 0, 1:
				return false, errRefused
			case 2, 3:
				return true, s.increment(ctx, "log", 1)
			}
			return true, nil
		}))
	})
	committed := succeeded(t, errs, errRefused) / 2
	require.Equal(t, calls*10/12, committed)

	listed, err := event.Open(s.db, "orders_outbox").List(t.Context(), event.Query{Entry: "a"})
	require.NoError(t, err)
	require.Len(t, listed, committed)

	counted, versions := map[string]int{}, map[string]int64{}
	for _, event := range published(t, s, 2*committed) {
		counted[event.Stream]++
		require.Equal(t, strconv.Itoa(counted[event.Stream]), string(event.Payload), event.Stream)
		if firstOfCall := counted[event.Stream]%2 == 1; firstOfCall {
			require.Greater(t, event.Version, versions[event.Stream])
		}
		versions[event.Stream] = event.Version
	}
	require.Equal(t, map[string]int{"key:a": committed, "key:b": committed}, counted)
}

func TestAKeyOrdersEventsOfCallsThatShareNoDocument(t *testing.T) {
	t.Parallel()
	const callers, rounds = 6, 10
	s := newShop(t)
	instances := []*shop{s, s.another()}
	allSucceed(t, together(callers, func(caller int) (err error) {
		for round := 0; round < rounds && err == nil; round++ {
			err = instances[(caller+round)%2].try(func(ctx context.Context) error {
				return outbox.EmitFor(ctx, "customer-7", "noted", [2]int{caller, round})
			})
		}
		return err
	}))
	var next [callers]int
	var version int64
	for _, event := range published(t, s, callers*rounds) {
		var payload [2]int
		require.NoError(t, json.Unmarshal(event.Payload, &payload))
		caller, round := payload[0], payload[1]
		require.Equal(t, "key:customer-7", event.Stream)
		require.Equal(t, next[caller], round)
		require.Greater(t, event.Version, version)
		next[caller], version = round+1, event.Version
	}
}

func TestAKeysEventsStayInOrderAfterItsDocumentIsReplaced(t *testing.T) {
	t.Parallel()
	const calls = 6
	s := newShop(t)
	for i := range calls {
		s.another().commit(func(ctx context.Context) {
			if i%2 == 0 {
				inside.NoError(s.accounts.Insert(ctx, &Account{ID: "a"}))
			} else {
				inside.NoError(s.accounts.Delete(ctx, "a"))
			}
			inside.NoError(errors.Join(outbox.EmitFor(ctx, "a", "changed", i), outbox.EmitFor(ctx, "all", "changed", i)))
		})
	}
	next := map[string]int{}
	for _, event := range published(t, s, 2*calls) {
		require.Equal(t, strconv.Itoa(next[event.Stream]), string(event.Payload), event.Stream)
		next[event.Stream]++
	}
	require.Equal(t, map[string]int{"key:a": calls, "key:all": calls}, next)
}
