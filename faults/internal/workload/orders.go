package workload

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncebox/oncebox/faults/internal/history"
)

const (
	ownAccounts   = 20
	quietAccounts = 1000
	quietPurses   = 300
	hotAccounts   = 3
	quietWallets  = 300
	// hotWallets is the fewest with which two payments can each read what the other writes, and write nothing in common.
	hotWallets = 4
	// hotSpell is how many calls of any kind pass before other entries become the hot ones.
	// The checker's memory grows with the square of one entry's history.
	hotSpell = 10_000

	pursePrefix  = "purse-"
	walletPrefix = "wallet-"
	ownPrefix    = "own-"
)

// A crowd is clients that make the same sort of call. Each has its own, so that slow calls do not crowd out quick ones.
type crowd struct {
	clients int
	// bulk clients are patient, and those apart share no groups with the contended calls.
	bulk, apart bool
	// duplicates is how often, in a hundred, a call is sent twice at once.
	duplicates float64
	// pause follows each call.
	pause time.Duration
	order func(dice) history.Order
}

func crowds(extra int) []crowd {
	const pause = 20 * time.Millisecond
	return []crowd{
		{clients: 200, duplicates: 0.05, bulk: true, order: func(d dice) history.Order { return d.onAccounts(d.own) }},
		{clients: extra, bulk: true, apart: true, order: func(d dice) history.Order { return d.onAccounts(d.own) }},
		{clients: 4, duplicates: 30, pause: pause, order: func(d dice) history.Order { return d.onAccounts(d.quiet) }},
		{clients: 4, duplicates: 100, pause: pause, order: func(d dice) history.Order { return d.add(history.AddOrLose, d.quiet()) }},
		{clients: 12, duplicates: 20, order: func(d dice) history.Order { return d.onAccounts(d.hot) }},
		{clients: 2, duplicates: 20, pause: pause, order: dice.chain},
		{clients: 1, duplicates: 30, pause: pause, order: func(d dice) history.Order { return d.add(history.Once, d.name(pursePrefix, quietPurses)) }},
		{clients: 2, duplicates: 30, pause: pause, order: func(d dice) history.Order { return d.add(history.Once, pursePrefix+"hot-"+d.spell) }},
		{clients: 4, duplicates: 10, order: func(d dice) history.Order { return d.deposit(history.Post, d.quiet()) }},
		{clients: 1, duplicates: 20, pause: pause, order: func(d dice) history.Order { return d.deposit(history.Post, d.hot()) }},
		{clients: 1, duplicates: 20, pause: pause, order: func(d dice) history.Order { return d.deposit(history.Middleware, d.name(pursePrefix, quietPurses)) }},
		// A run that loses its version starts again, which would hide a runner that has lost its lease.
		{clients: 4, duplicates: 20, order: func(d dice) history.Order { return d.deposit(history.Steps, d.name("subscriber-", 10_000)) }},
		{clients: 1, duplicates: 20, order: func(d dice) history.Order { return d.deposit(history.Steps, d.hot()) }},
		{clients: 2, duplicates: 20, order: func(d dice) history.Order { return d.deposit(history.Unkeyed, d.name("subscriber-", 50)) }},
		{clients: 8, duplicates: 20, pause: pause, order: func(d dice) history.Order { return d.pay(d.quietWallet) }},
		{clients: 9, duplicates: 20, order: func(d dice) history.Order { return d.pay(d.hotWallet) }},
		{clients: 1, pause: pause, order: func(d dice) history.Order { return d.topUp(history.TopUp, d.quiet()) }},
		{clients: 1, pause: pause, order: func(d dice) history.Order { return d.topUp(history.TopUp, d.hot()) }},
		{clients: 1, pause: pause, order: func(d dice) history.Order { return d.topUp(history.TopUpWallet, d.quietWallet()) }},
		{clients: 1, pause: pause, order: func(d dice) history.Order { return d.topUp(history.TopUpWallet, d.hotWallet()) }},
	}
}

// dice draw one order.
type dice struct {
	*rand.Rand
	client, spell string
}

func (d dice) name(prefix string, among int) string { return prefix + strconv.Itoa(d.IntN(among)) }

func (d dice) own() string { return d.name(ownPrefix+d.client+"-", ownAccounts) }

func (d dice) quiet() string { return d.name("quiet-", quietAccounts) }

func (d dice) hot() string { return d.name("hot-"+d.spell+"-", hotAccounts) }

func (d dice) quietWallet() string { return d.name(walletPrefix, quietWallets) }

func (d dice) hotWallet() string { return d.name(walletPrefix+"hot-"+d.spell+"-", hotWallets) }

// distinct draws n different entries.
func distinct(n int, pick func() string) (entries []string) {
	for len(entries) < n {
		if entry := pick(); !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// add keeps balances near zero, where a call's own write is often what would make its duplicate refuse.
func (d dice) add(kind history.Kind, entry string) history.Order {
	cents := 1 + d.Int64N(100)
	if d.IntN(5) < 2 {
		cents = -1 - d.Int64N(200)
	}
	return history.Order{Kind: kind, Entries: []string{entry}, Cents: cents}
}

func (d dice) deposit(kind history.Kind, entry string) history.Order {
	return history.Order{Kind: kind, Entries: []string{entry}, Cents: 1 + d.Int64N(50)}
}

func (d dice) onAccounts(pick func() string) history.Order {
	entry := pick()
	switch roll := d.IntN(100); {
	case roll < 60:
		return d.add(history.Add, entry)
	case roll < 70:
		return d.add(history.AddOrLose, entry)
	case roll < 80:
		return history.Order{Kind: history.Label, Entries: []string{entry}}
	case roll < 90:
		return history.Order{Kind: history.Observe, Entries: []string{entry}}
	case roll < 95:
		return history.Order{Kind: history.Open, Cents: d.Int64N(100)}
	}
	return history.Order{Kind: history.Transfer, Entries: distinct(2, pick), Cents: 1 + d.Int64N(40)}
}

func (d dice) pay(pick func() string) history.Order {
	return history.Order{Kind: history.Pay, Entries: distinct(3, pick), Cents: 1 + d.Int64N(40)}
}

// topUp is small enough that refusals stay common.
func (d dice) topUp(kind history.Kind, entry string) history.Order {
	return history.Order{Kind: kind, Entries: []string{entry}, Cents: 1 + d.Int64N(20)}
}

func (d dice) chain() history.Order {
	return history.Order{Kind: history.Chain, Entries: []string{d.name("payer-", 20), d.hot(), d.quiet()}, Cents: 1 + d.Int64N(20)}
}

// probe is a write that its entry cannot refuse.
func probe(entry string) history.Order {
	if strings.HasPrefix(entry, walletPrefix) {
		// Any wallet can pay nothing. The payer and the guarantor belong to this entry's probes alone.
		return history.Order{Kind: history.Pay, Entries: []string{entry + "-payer", entry, entry + "-guarantor"}}
	}
	order := history.Order{Kind: history.Add, Entries: []string{entry}, Cents: 1}
	if strings.HasPrefix(entry, pursePrefix) {
		order.Kind = history.Once
	}
	return order
}
