package wire

import (
	"bufio"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// maxInFlight is how many messages wait in one direction of a link before its sender is held up.
const maxInFlight = 64

// A link is one client's connection, and ours to the server on its behalf.
type link struct {
	proxy  *Proxy
	client *net.TCPConn
	ctx    context.Context // ends with the link
	end    context.CancelFunc

	// A connection has one command outstanding, so every reply answers the latest.
	command atomic.Pointer[string]
}

type direction int

const (
	toServer direction = iota
	toClient
)

type delayed struct {
	message message
	due     time.Time
}

func newLink(proxy *Proxy, client *net.TCPConn) *link {
	l := &link{proxy: proxy, client: client}
	l.ctx, l.end = context.WithCancel(context.Background())
	l.command.Store(new(""))
	return l
}

// reset ends the link with a TCP reset rather than an orderly close.
func (l *link) reset() {
	l.end()
	_ = l.client.SetLinger(0)
	_ = l.client.Close()
}

func (l *link) run() {
	defer l.end()
	defer func() { _ = l.client.Close() }()
	server, err := new(net.Dialer).DialContext(l.ctx, "tcp", l.proxy.target)
	if err != nil {
		l.proxy.awaitHealing(l.ctx)
		return
	}

	var running sync.WaitGroup
	requests, replies := make(chan delayed, maxInFlight), make(chan delayed, maxInFlight)
	running.Go(func() { l.receive(l.client, requests) })
	running.Go(func() { l.deliver(toServer, requests, server) })
	running.Go(func() { l.receive(server, replies) })
	running.Go(func() { l.deliver(toClient, replies, l.client) })
	<-l.ctx.Done()
	_ = server.Close()
	_ = l.client.Close()
	running.Wait()
}

func (l *link) receive(from net.Conn, queue chan<- delayed) {
	defer close(queue)
	reader := bufio.NewReader(from)
	for {
		m, err := readMessage(reader)
		if err != nil {
			return
		}
		select {
		case queue <- delayed{m, time.Now().Add(time.Duration(l.proxy.roundTrip.Load()) / 2)}:
		case <-l.ctx.Done():
			return
		}
	}
}

// deliver ends the link only after the last message, so one that was held still arrives after its sender gave up.
func (l *link) deliver(way direction, queue <-chan delayed, to net.Conn) {
	defer l.end()
	var alarm alarm
	defer alarm.close()
	for next := range queue {
		if way == toServer {
			l.command.Store(new(next.message.command()))
		}
		m := next.message
		if fault := l.proxy.claimFault(way, *l.command.Load()); fault != nil {
			if m = fault.apply(l.ctx, m); m == nil {
				return
			}
		}
		alarm.sleepUntil(l.ctx, next.due)
		l.proxy.awaitHealing(l.ctx)
		if l.ctx.Err() != nil {
			return
		}
		if _, err := to.Write(m); err != nil {
			break
		}
	}
	l.proxy.awaitHealing(l.ctx)
}

func sleepUntil(ctx context.Context, due time.Time) {
	if wait := time.Until(due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}
