// Package wire puts faults between a MongoDB client and a test server, and counts the commands that pass.
//
// The proxy reads MongoDB's message framing, so it carries no TLS. Compressed messages pass through, but match no
// command name.
package wire

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Proxy forwards connections from a loopback port to one server.
type Proxy struct {
	target   string
	user     *url.Userinfo
	listener net.Listener
	running  sync.WaitGroup

	roundTrip atomic.Int64 // a time.Duration
	stalled   atomic.Int64

	mu     sync.Mutex
	links  map[*link]struct{}
	faults []*Fault
	healed chan struct{} // nil unless the proxy is a black hole
	closed bool
}

// Start listens on a free loopback port. The target is a host and port, or a mongodb:// URI that names one server.
func Start(target string) (*Proxy, error) {
	var user *url.Userinfo
	if strings.Contains(target, "://") {
		opts := options.Client().ApplyURI(target)
		if err := opts.Validate(); err != nil {
			return nil, fmt.Errorf("wire: %w", err)
		}
		if len(opts.Hosts) != 1 {
			return nil, fmt.Errorf("wire: the URI names %d servers, and a proxy stands before one", len(opts.Hosts))
		}
		if opts.Auth != nil {
			user = url.UserPassword(opts.Auth.Username, opts.Auth.Password)
		}
		target = opts.Hosts[0]
		if _, _, err := net.SplitHostPort(target); err != nil {
			target += ":27017"
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("wire: %w", err)
	}
	p := &Proxy{target: target, user: user, listener: listener, links: map[*link]struct{}{}}
	p.running.Go(p.accept)
	return p, nil
}

// Addr is the host and port of the proxy.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// URI leads through the proxy to a database, as the target's user, who must be one of the admin database.
func (p *Proxy) URI(database string) string {
	uri := url.URL{Scheme: "mongodb", User: p.user, Host: p.Addr(), Path: "/" + database, RawQuery: "directConnection=true"}
	if p.user != nil {
		uri.RawQuery += "&authSource=admin"
	}
	return uri.String()
}

// Options make a client use the proxy alone, rather than the address that the server gives as its own.
// They may be applied over the server's URI.
func (p *Proxy) Options() *options.ClientOptions {
	return options.Client().SetHosts([]string{p.Addr()}).SetDirect(true).SetCompressors([]string{})
}

// Delay adds roundTrip to every exchange from now on, half in each direction. Messages wait side by side.
func (p *Proxy) Delay(roundTrip time.Duration) { p.roundTrip.Store(int64(roundTrip)) }

// Reset breaks every open connection, loses what was on its way, and returns how many it broke.
func (p *Proxy) Reset() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	count := len(p.links)
	for l := range p.links {
		l.reset()
	}
	clear(p.links)
	return count
}

// BlackHole stops all traffic, on new connections too, and tells neither side: not even that the other has hung up.
func (p *Proxy) BlackHole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.healed == nil {
		p.healed = make(chan struct{})
	}
}

// Heal ends a black hole. What was on its way arrives late, as TCP would deliver it; call Reset first to lose it.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.healed != nil {
		close(p.healed)
		p.healed = nil
	}
}

// Stalled is how many messages and hang-ups have run into a black hole.
func (p *Proxy) Stalled() int { return int(p.stalled.Load()) }

// Close stops listening, breaks every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	_ = p.listener.Close()
	p.Reset()
	p.running.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			_ = p.listener.Close() // refusing clients is plainer than leaving them unanswered
			return
		}
		l := newLink(p, client.(*net.TCPConn))
		p.mu.Lock()
		if p.closed {
			l.reset()
		}
		p.links[l] = struct{}{}
		p.mu.Unlock()
		p.running.Go(func() {
			l.run()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.links, l)
		})
	}
}

// awaitHealing returns at once unless the proxy is a black hole.
func (p *Proxy) awaitHealing(ctx context.Context) {
	p.mu.Lock()
	healed := p.healed
	p.mu.Unlock()
	if healed != nil && ctx.Err() == nil {
		p.stalled.Add(1)
		await(ctx, healed)
	}
}

func await(ctx context.Context, signal <-chan struct{}) {
	select {
	case <-signal:
	case <-ctx.Done():
	}
}
