package lineage

import (
	"fmt"

	"github.com/oncebox/oncebox/chain"
)

// maxClaimedHops leaves half of a chain to the receivers of a call's events.
const maxClaimedHops = chain.MaxHops / 2

// Unrepeatable reports whether this run, or one that led to it, is Retried. A
// transport passes that on to another process, together with Hops.
func (c *Invocation) Unrepeatable() bool {
	return c != nil && (c.Retried || c.parent.Unrepeatable())
}

// MayEmit refuses an event to a call whose client claimed to be far down a chain.
// The call would commit and its receivers would not, so a header could strand the event.
func (c *Invocation) MayEmit() error {
	for hop := c; hop != nil; hop = hop.parent {
		if hop.Claimed && hop.Hops > maxClaimedHops {
			return fmt.Errorf("%w: a request that has come more than %d hops cannot emit", chain.ErrLoop, maxClaimedHops)
		}
	}
	return nil
}
