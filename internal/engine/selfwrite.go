package engine

import (
	"fmt"
	"sync/atomic"
	"time"
)

// A body that writes one of its own documents outside the commit makes each of its
// runs stale, and repeats that write with each rerun. It looks like any rival, until
// the document is locked: then the body waits for its own lock, however long that is held.

// maxSelfWrites is how many runs in a row may look like that.
const maxSelfWrites = 3

var errSelfWrite = fmt.Errorf("%w: the handler seems to write a document of its own call outside the commit; change it in the call only", ErrChangedTwice)

type selfWrites struct {
	// reachedOut means that the latest run has used the driver or made a call, and
	// outlastedLock that it was still running after that when its round ended.
	reachedOut    atomic.Bool
	outlastedLock bool

	fastest, latest time.Duration
	suspectRuns     int
}

func (s *selfWrites) noteRun(took time.Duration) {
	if s.latest = took; s.fastest == 0 || took < s.fastest {
		s.fastest = took
	}
}

// defeatsItself is asked before each rerun. A body that is merely slow is slow without a lock too.
func (c *call) defeatsItself() bool {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	if c.suspectRuns++; !c.outlastedLock || c.latest < 4*c.fastest {
		c.suspectRuns = 0
	}
	return c.suspectRuns == maxSelfWrites
}
