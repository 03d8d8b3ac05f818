package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"sync/atomic"
)

// traffic counts commands as they are written to their sockets, one to a write. A command
// monitor would make the driver copy each one, which costs most to the side that sends most bytes.
type traffic struct {
	dials, commands atomic.Int64
}

// DialContext implements the driver's options.ContextDialer.
func (t *traffic) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	t.dials.Add(1)
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return countedConn{conn, t}, nil
}

type countedConn struct {
	net.Conn
	traffic *traffic
}

func (c countedConn) Write(message []byte) (int, error) {
	const opMsg, opCodeAt, nameAt = 2013, 12, 26
	if len(message) > nameAt && binary.LittleEndian.Uint32(message[opCodeAt:]) == opMsg {
		// The driver's heartbeats belong to no call.
		if name := message[nameAt:]; !bytes.HasPrefix(name, []byte("hello\x00")) && !bytes.HasPrefix(name, []byte("isMaster\x00")) {
			c.traffic.commands.Add(1)
		}
	}
	return c.Conn.Write(message)
}
