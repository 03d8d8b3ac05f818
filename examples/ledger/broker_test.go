package main

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
)

func TestThroughABroker(t *testing.T) {
	t.Parallel()
	broker, err := servers.StartRabbit(t.Context())
	require.NoError(t, err)
	t.Cleanup(broker.Stop)
	t.Run("while it runs", func(t *testing.T) {
		for name, test := range map[string]func(site){
			"a request sent again has one effect": sentAgain,
			"killed between commit and publish":   killedBeforePublish,
			"killed between publish and mark":     killedBeforeMark,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(newSite(t, broker.URL))
			})
		}
	})
	t.Run("it restarts under load", func(t *testing.T) { restartsUnderLoad(newSite(t, broker.URL), broker) })
}

func sentAgain(s site) {
	one, two := s.start(), s.start()
	showOneEffect(one, two)
	showOneReversal(one, two)
	showOddIds(one)
}

func killedBeforePublish(s site) {
	// While the test has the relay's lease, the victim publishes nothing.
	held, err := s.outbox().Lease(s.Context(), "the test", time.Hour)
	require.NoError(s, err)
	require.True(s, held)
	proxy, err := wire.Start(oncetest.URI(s))
	require.NoError(s, err)
	s.Cleanup(proxy.Close)
	victim := s.startOn(proxy.URI(""))

	committed, answered := proxy.HoldReplies("commitTransaction", wire.All), make(chan answer, 1)
	go func() { answered <- victim.post("/accounts/a/deposits", "k", `{"cents":500}`) }()
	eventtest.Await(s.T, "the commit", func() bool { return committed.Fired() > 0 && s.unpublished() == 1 })
	require.Empty(s, victim.lines("/accounts/a/journal"))
	victim.Kill()
	require.Zero(s, (<-answered).status)

	require.NoError(s, s.outbox().Release(s.Context(), "the test"))
	wantOneLine(s.start())
}

func killedBeforeMark(s site) {
	victim := s.start()
	db := admin.Of(s, s.db)
	validate := func(rule bson.M) error {
		return db.RunCommand(s.Context(), bson.D{{Key: "collMod", Value: "ledger_accounts" + event.Suffix}, {Key: "validator", Value: rule}}).Err()
	}
	// A mark gives the event its expiry, which MongoDB now refuses.
	eventtest.Await(s.T, "the outbox", func() bool { return validate(bson.M{"expires": bson.M{"$exists": false}}) == nil })
	victim.want(victim.post("/accounts/a/deposits", "k", `{"cents":500}`), 200, "")
	victim.awaitJournal("a", 1)
	victim.Kill()
	require.EqualValues(s, 1, s.unpublished())

	require.NoError(s, validate(bson.M{}))
	survivor := s.start()
	wantOneLine(survivor)
	require.Regexp(s, `oncebox_calls_total\{.*operation="ledger.journal.write".*outcome="replayed"`, survivor.get("/metrics").body, "the event came again")
}

// wantOneLine repeats a dead instance's deposit, and makes another to see past its event.
func wantOneLine(i instance) {
	eventtest.Await(i.T, "the dead instance's event", func() bool { return i.unpublished() == 0 })
	require.Equal(i, answer{200, `{"balance":500}`, true}, i.post("/accounts/a/deposits", "k", `{"cents":500}`))
	i.want(i.post("/accounts/a/deposits", "next", `{"cents":1}`), 200, `{"balance":501}`)
	require.EqualValues(i, 500, i.awaitJournal("a", 2)[0].Cents)
}

func restartsUnderLoad(s site, broker *servers.Rabbit) {
	first := s.start()
	var deposits [8]atomic.Int64
	var stopped atomic.Bool
	var load sync.WaitGroup
	finish := func() { stopped.Store(true); load.Wait() }
	defer finish()
	for account := range deposits {
		load.Go(func() {
			for n := int64(1); !stopped.Load(); n++ {
				a := first.post(fmt.Sprintf("/accounts/%d/deposits", account), strconv.FormatInt(n, 10), `{"cents":1}`)
				if !assert.Equal(s, answer{200, fmt.Sprintf(`{"balance":%d}`, n), false}, a) {
					return
				}
				deposits[account].Store(n)
				time.Sleep(time.Duration(n) * time.Millisecond) // lighter as the restart drags on
			}
		})
	}
	eventtest.Await(s.T, "traffic", func() bool { return len(first.lines("/accounts/0/journal")) > 5 })
	broker.Kill()
	before := deposits[0].Load()
	eventtest.Await(s.T, "deposits while the broker is down", func() bool { return deposits[0].Load() > before+10 })
	late := s.start()
	late.want(late.post("/accounts/late/deposits", "k", `{"cents":1}`), 200, "")
	require.NoError(s, broker.Restart(s.Context()))
	finish()

	late.awaitJournal("late", 1)
	for account := range deposits {
		late.awaitJournal(strconv.Itoa(account), int(deposits[account].Load()))
	}
}
