package wire

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// All, as a count, makes a fault last until it is released.
const All = math.MaxInt

// Fault acts on the commands of one name, such as "commitTransaction". "hello" covers its older name, isMaster.
type Fault struct {
	way     direction
	command string
	left    int // guarded by the proxy's mutex

	// apply returns the message to pass on, or nil to close the connection instead.
	apply func(context.Context, message) message

	fired       atomic.Int64
	hit         chan struct{}
	released    chan struct{}
	releaseOnce sync.Once
}

// Fired is how many messages the fault has acted on.
func (f *Fault) Fired() int { return int(f.fired.Load()) }

// Hit is closed when the fault first fires.
func (f *Fault) Hit() <-chan struct{} { return f.hit }

// Release ends the fault, and lets go of what it holds. It may be called again.
func (f *Fault) Release() { f.releaseOnce.Do(func() { close(f.released) }) }

// DropReplies lets the server run the next n such commands, then closes the connection in place of each reply.
func (p *Proxy) DropReplies(command string, n int) *Fault {
	f := newFault(toClient, command, n)
	f.apply = func(context.Context, message) message {
		f.fire()
		return nil
	}
	return p.add(f)
}

// Hold keeps the next n such commands from the server until Release. They arrive even if the client has given up.
func (p *Proxy) Hold(command string, n int) *Fault { return p.hold(toServer, command, n) }

// HoldReplies lets the server run the next n such commands, and keeps their replies from the client until Release.
func (p *Proxy) HoldReplies(command string, n int) *Fault { return p.hold(toClient, command, n) }

func (p *Proxy) hold(way direction, command string, n int) *Fault {
	f := newFault(way, command, n)
	f.apply = func(ctx context.Context, m message) message {
		f.fire()
		await(ctx, f.released)
		return m
	}
	return p.add(f)
}

// Rewrite passes the replies to the next n such commands through edit, which may be called from several goroutines
// at once. If a result cannot be encoded, the connection is closed and the fault does not count as fired.
func (p *Proxy) Rewrite(command string, n int, edit func(reply bson.D) bson.D) *Fault {
	f := newFault(toClient, command, n)
	f.apply = func(_ context.Context, m message) message {
		m, err := m.edited(edit)
		if err != nil {
			return nil
		}
		f.fire()
		return m
	}
	return p.add(f)
}

func newFault(way direction, command string, n int) *Fault {
	return &Fault{way: way, command: command, left: n, hit: make(chan struct{}), released: make(chan struct{})}
}

func (f *Fault) fire() {
	if f.fired.Add(1) == 1 {
		close(f.hit)
	}
}

func (f *Fault) spent() bool {
	select {
	case <-f.released:
		return true
	default:
		return f.left <= 0
	}
}

func (p *Proxy) add(f *Fault) *Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, f)
	return f
}

// claimFault returns the oldest fault that is waiting for such a message, if any. Faults on one name take turns.
func (p *Proxy) claimFault(way direction, command string) *Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = slices.DeleteFunc(p.faults, (*Fault).spent)
	for _, f := range p.faults {
		if f.way == way && f.command == command {
			f.left--
			return f
		}
	}
	return nil
}
