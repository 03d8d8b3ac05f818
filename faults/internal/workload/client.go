package workload

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/oncebox/oncebox/faults/internal/cluster"
	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/faults/internal/service"
)

const (
	// patience is how long a client first waits before it sends its call again, elsewhere.
	patience = time.Second
	// slowness times the usual latency is the wait on a slow machine, where resending every call would only bury it.
	slowness = 4
	// ownersPatience is how many times longer the bulk of the clients mostly wait.
	ownersPatience = 10
)

// How often, in a hundred, a client does these things.
const (
	hastyRate     = 1
	dawdleRate    = 40
	lateRate      = 6
	giveUpRate    = 5
	cancelRate    = 0.3
	impatientRate = 30
)

type client struct {
	*Workload
	crowd
	name   string
	random *rand.Rand
}

func (c *client) chance(percent float64) bool { return c.random.Float64()*100 < percent }

func (c *client) run(ctx context.Context) {
	var made []*history.Call
	for cluster.Sleep(ctx, c.pause) {
		if c.resting() {
			cluster.Sleep(ctx, patience/4)
			continue
		}
		if len(made) > 0 && c.chance(lateRate) {
			// Mostly a recent call, since those are the ones that a failover could have undone.
			back := int(c.random.ExpFloat64()*10) % len(made)
			c.pursue(ctx, made[len(made)-1-back])
			continue
		}
		call := c.enter(c.order(dice{c.random, c.name, strconv.Itoa(c.Count() / hotSpell)}))
		if call.Kind.Remembered() {
			made = append(made, call)
		}
		c.pursue(ctx, call)
	}
}

func conclusive(outcome history.Outcome) bool {
	return outcome != history.Unknown && outcome != history.Failed
}

// pursue sends a call until it has an answer or gives up. Arrivals that it leaves behind are still recorded.
func (c *client) pursue(ctx context.Context, call *history.Call) {
	outcomes := make(chan history.Outcome, 1)
	wait := max(patience, slowness*c.latency())
	if c.apart || c.bulk && !c.chance(hastyRate) {
		wait *= ownersPatience
	}
	for ctx.Err() == nil {
		to := c.choose(c.random.IntN(len(c.silent)))
		c.send(call, to, 0, outcomes)
		if call.Kind.Remembered() && c.chance(c.duplicates) {
			var dawdle time.Duration
			if c.chance(dawdleRate) {
				dawdle = min(2*c.latency(), patience)
			}
			// The duplicate may land in the same process.
			c.send(call, c.choose(c.random.IntN(len(c.silent))), dawdle, outcomes)
		}
		select {
		case outcome := <-outcomes:
			if conclusive(outcome) {
				return
			}
			cluster.Sleep(ctx, time.Duration(c.random.Int64N(int64(10*time.Millisecond))))
		case <-time.After(wait):
			wait *= 2
			c.silent[to].Store(int64(c.Elapsed() + wait))
		}
		if !call.Kind.Remembered() || c.chance(giveUpRate) {
			return
		}
	}
}

// choose passes over dead and silent instances, as a load balancer would.
func (c *client) choose(first int) int {
	for i := range c.silent {
		if next := (first + i) % len(c.silent); c.silent[next].Load() < int64(c.Elapsed()) && c.cluster.Instances[next].Alive() {
			return next
		}
	}
	return first
}

func (c *client) send(call *history.Call, to int, dawdle time.Duration, outcomes chan<- history.Outcome) {
	request := service.Request{Order: call.Order, Apart: c.apart, Dawdle: dawdle, Cancel: c.chance(cancelRate) || c.Impatient.Load() && c.chance(impatientRate)}
	if request.Cancel && c.chance(70) {
		request.CancelAfter = time.Duration(c.random.ExpFloat64() * float64(10*time.Millisecond))
	}
	c.running.Go(func() {
		outcome := c.arrive(call, func() history.Result { return c.cluster.Instances[to].Process().Send(request) })
		c.silent[to].Store(0)
		select {
		case outcomes <- outcome:
		default:
		}
	})
}
