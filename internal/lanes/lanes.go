// Package lanes decides how many goroutines serve a queue whose work is sent in batches.
package lanes

import "time"

const (
	// Max lets one batch be made ready while the server has another.
	Max = 2
	// A second lane must be worth a command: enough work waiting, or a first lane that is slow.
	Enough = 8
	Slow   = 10 * time.Millisecond
)

// Count is the open lanes of one queue, guarded by that queue's lock. A lane lives only while there is work.
type Count struct {
	open     int
	departed time.Time
}

// Open reports whether to start a lane for so many waiting calls, and counts it.
func (c *Count) Open(waiting int) bool {
	opens := c.open < Max && c.worthIt(c.open, waiting)
	if opens {
		c.open++
	}
	return opens
}

// Wanted reports whether an open lane should take another batch. If it takes none, it must Close.
func (c *Count) Wanted(waiting int) bool { return c.worthIt(c.open-1, waiting) }

// Depart is told that a lane has taken a batch.
func (c *Count) Depart() { c.departed = time.Now() }

// Close is told that a lane has ended.
func (c *Count) Close() { c.open-- }

func (c *Count) worthIt(others, waiting int) bool {
	return waiting > 0 && (others == 0 || waiting >= Enough || time.Since(c.departed) > Slow)
}
