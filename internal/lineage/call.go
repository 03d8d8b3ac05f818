// Package lineage carries the call being served in a context, so that the calls
// which its handler makes derive their identities from it.
package lineage

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/identity"
)

// Invocation is one run of a handler. Runtimes and transports make one; handlers only pass
// on the context that carries it.
type Invocation struct {
	ID chain.ID
	// Operation is the full name of what runs, such as "tea.pots.charge".
	Operation string
	// Retried marks a run that may be repeated from another state.
	Retried bool
	// Hops counts the calls that led here through other processes.
	Hops int
	// Claimed marks Hops that a client stated, and that nobody has checked.
	Claimed bool
	// Leaving, if set, runs before each call that this run makes.
	Leaving func(context.Context) error

	parent *Invocation
	mu     sync.Mutex
	made   map[destination]int
}

type destination struct{ operation, entry string }

type callKey struct{}

// Serve returns a context that carries call, as the child of any call in ctx.
func Serve(ctx context.Context, call *Invocation) context.Context {
	if call.parent = Serving(ctx); call.parent != nil {
		call.Hops += call.parent.Hops + 1
	}
	return context.WithValue(ctx, callKey{}, call)
}

// Serving returns the call that ctx carries, or nil.
func Serving(ctx context.Context) *Invocation {
	call, _ := ctx.Value(callKey{}).(*Invocation)
	return call
}

// Target is where a call is about to go.
type Target struct {
	Operation string
	Entry     string
	Once      bool
}

// Next returns the identity of a call about to be made with ctx: stated if that
// is stamped, else one derived from the call being served. Calls are counted
// for each target and entry, so a fan-out keeps its identities in any order.
func Next(ctx context.Context, stated chain.ID, target Target) (chain.ID, error) {
	call := Serving(ctx)
	if call == nil {
		return stated, nil
	}
	if err := call.mayReach(stated, target); err != nil {
		return "", err
	}
	if call.Leaving != nil {
		if err := call.Leaving(ctx); err != nil {
			return "", err
		}
	}
	if target.Once {
		Acting(ctx)
	}
	if stated != "" || call.ID == "" {
		return stated, nil
	}
	count := call.count(destination{target.Operation, target.Entry})
	return chain.ID(identity.Derive(string(call.ID), call.Operation, target.Operation, target.Entry, strconv.Itoa(count))), nil
}

func (c *Invocation) mayReach(stated chain.ID, target Target) error {
	if c.Hops+1 >= chain.MaxHops {
		return fmt.Errorf("%w: more than %d hops: %s", chain.ErrLoop, chain.MaxHops, c.path(target))
	}
	for hop := c; hop != nil && target.Once; hop = hop.parent {
		if hop.Retried {
			return fmt.Errorf("%w: %s; declare %s with `concurrency: none`", chain.ErrUnrepeatable, c.path(target), hop.Operation)
		}
		if stated != "" && hop.ID == stated && hop.Operation == target.Operation {
			return fmt.Errorf("%w: a call made under the identity of its own caller: %s", chain.ErrLoop, c.path(target))
		}
	}
	return nil
}

func (c *Invocation) count(to destination) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil {
		c.made = map[destination]int{}
	}
	c.made[to]++
	return c.made[to] - 1
}

func (c *Invocation) path(target Target) string {
	names := []string{target.Operation}
	for hop := c; hop != nil; hop = hop.parent {
		names = append(names, hop.Operation)
	}
	slices.Reverse(names)
	return strings.Join(names, " → ")
}
