package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/oncebox/oncebox/chain"
)

// kind is what the calls of a workload do.
type kind int

const (
	// deposits add a cent to an entry's balance.
	deposits kind = iota
	// assignments set an entry's balance.
	assignments
	// creations make an entry that holds a cent.
	creations
	// duplicates repeat deposits that are already recorded, one for each entry.
	duplicates
	// purchases take a seat from a show and a cent from a wallet, and insert an order. The entries are the shows.
	purchases
)

const (
	// zipfExponent sends about 15% of the calls to the busiest of 10,000 entries.
	zipfExponent = 1.1
	// slowEvery is the spacing of the entries whose handlers sleep.
	slowEvery = 100
)

// workload describes a row's calls. The zero value is 64 callers who deposit into 10,000 entries through one instance.
type workload struct {
	kind                        kind
	callers, entries, instances int
	zipf                        bool
	// pinned keeps each caller on one instance. Otherwise each call picks one at random.
	pinned bool
	// everywhere sends each call to all instances at once, as impatient clients end up doing.
	everywhere bool
	// sleep is how long the handler takes on one entry in [slowEvery]. Latencies are those of the other entries.
	sleep time.Duration
	// padding is the bytes of text in every entity and reply.
	padding int
	// records is how many live records the inbox starts with.
	records int
	// kept uses one database for all rounds, where seeding takes too long to repeat.
	kept bool
}

func (w workload) withDefaults() workload {
	w.callers, w.entries, w.instances = cmp.Or(w.callers, 64), cmp.Or(w.entries, 10_000), cmp.Or(w.instances, 1)
	if w.kind == duplicates {
		w.records = w.entries
	}
	return w
}

// operation names the workload's operation, in the manifest and in records.
func (w workload) operation() string {
	return [...]string{deposits: "deposit", assignments: "reset", creations: "open", duplicates: "deposit", purchases: "buy"}[w.kind]
}

// call is one request, the same for every side.
type call struct {
	id chain.ID
	// entry is empty for a call that creates, and for a purchase.
	entry string
	cents int64
	sleep time.Duration

	caller, instance, index int
	// wallet is the index of the wallet that pays for a purchase.
	wallet int
	// late is closed a while after the round. A baseline that is still retrying then returns [errGaveUp].
	late <-chan struct{}
}

// errGaveUp ends a call between two attempts, so it is known to have written nothing.
var errGaveUp = errors.New("still retrying long after the round")

func (c call) isLate() bool {
	select {
	case <-c.late:
		return true
	default:
		return false
	}
}

func entryID(index int) string { return fmt.Sprintf("%032x", index) }

func seededID(index int) chain.ID { return chain.Of("seeded", strconv.Itoa(index)) }

// calls returns the source of one caller's calls, for one goroutine.
func (w workload) calls(caller int) func() call {
	random := rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	pick := func() int { return random.IntN(w.entries) }
	if w.zipf {
		zipf := rand.NewZipf(random, zipfExponent, 1, uint64(w.entries-1))
		pick = func() int { return int(zipf.Uint64()) }
	}
	user, sent := string(chain.New()), int64(0)
	return func() call {
		sent++
		c := call{cents: 1, caller: caller, instance: caller % w.instances, index: pick()}
		if w.everywhere {
			c.instance = 0
		} else if !w.pinned {
			c.instance = random.IntN(w.instances)
		}
		if w.kind == duplicates {
			c.id = seededID(c.index)
		} else {
			c.id = chain.Of(user, strconv.FormatInt(sent, 10))
		}
		if w.kind == purchases {
			c.wallet = random.IntN(walletCount)
		} else if w.kind != creations {
			c.entry = entryID(c.index)
		}
		if w.kind == assignments {
			c.cents = 1 + random.Int64N(1_000_000)
		}
		if c.index%slowEvery == 0 {
			c.sleep = w.sleep
		}
		return c
	}
}

// checkReply refuses a reply that the call cannot have earned.
func (w workload) checkReply(c call, got receipt) error {
	right := got.Balance == c.cents
	switch w.kind {
	case deposits:
		right = got.Balance >= c.cents
	case duplicates:
		right = got.Balance == int64(c.index)
	case purchases:
		right = got.Balance > 0 && got.Balance <= plenty-c.cents
	}
	if !right || len(got.Notes) != w.padding {
		return fmt.Errorf("call %s got a wrong reply: a balance of %d and %d bytes of notes", c.id, got.Balance, len(got.Notes))
	}
	return nil
}
