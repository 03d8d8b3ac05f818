package engine

import (
	"time"

	"github.com/oncebox/oncebox/internal/store"
)

const (
	// lossMemory is how long a loss counts.
	lossMemory = time.Second
	maxLosses  = 4096
)

// contention is what the engine has lately lost to other processes. It decides
// how much a round locks, and is guarded by the engine's lock.
type contention struct {
	losses map[store.Key]loss
	// held has the documents that some long transaction holds. Rounds leave out their calls, so that the rest go on.
	held map[store.Key]bool
	// widened is when another process last wrote a document that a round's calls use besides
	// the contended ones. One such write fails a whole round, so for a while rounds take those too.
	widened time.Time
	// overtaken is the loss of a round's own documents, in the moment between its lock and its
	// write. Programs that write without a pause take every such moment, so rounds then leave none.
	overtaken loss
}

// loss is the latest of some losses. One is chance, but two within lossMemory are not.
type loss struct {
	at       time.Time
	repeated bool
}

func (l loss) again() loss { return loss{at: time.Now(), repeated: time.Since(l.at) < lossMemory} }

func (l loss) lasting() bool { return l.repeated && time.Since(l.at) < lossMemory }

// noteLoss is told that another process wrote a document first.
func (c *contention) noteLoss(key store.Key) {
	if len(c.losses) >= maxLosses {
		clear(c.losses)
	}
	c.losses[key] = c.losses[key].again()
}

// noteHeld makes a document contended at once.
func (c *contention) noteHeld(key store.Key) {
	c.noteLoss(key)
	c.noteLoss(key)
}

func (c *contention) contended(key store.Key) bool { return c.losses[key].lasting() || c.held[key] }

// noteLostAgain makes the documents that a rerun has just lost contended. The losses
// of a slow body are too far apart to count as repeated, and it would never get a lock.
func (c *call) noteLostAgain() {
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, u := range c.read {
		if latest := e.locks.losses[u.entry.key]; c.runs > 1 && time.Since(latest.at) < lossMemory {
			e.locks.noteLoss(u.entry.key)
		}
	}
}
