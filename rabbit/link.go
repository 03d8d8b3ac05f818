package rabbit

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// defaultExchange is the topic exchange that events go through, unless a Config names another.
	defaultExchange = "oncebox.events"

	// maxName is AMQP's limit on the name of an exchange or a queue.
	maxName = 255
	// connectLimit bounds a connection's dial, handshake and declarations together.
	connectLimit = 10 * time.Second
	closeLimit   = time.Second
	// The pauses between tries while the broker or a receiver is down.
	redialPause  = 250 * time.Millisecond
	longestPause = 2 * time.Second
)

// broker is where to connect.
type broker struct {
	url      string
	tls      *tls.Config
	exchange string
}

func newBroker(url string, tls *tls.Config, exchange string) (broker, error) {
	b := broker{strings.TrimSpace(url), tls, exchange}
	uri, err := amqp.ParseURI(b.url)
	switch {
	case err != nil: // its text would quote the password
		return b, errors.New("the URL is not of the form amqp://user:password@host:port/vhost; percent-encode any special character in it")
	case tls != nil && uri.Scheme != "amqps":
		return b, errors.New("TLS is configured, so the URL must start with amqps://")
	case len(exchange) > maxName:
		return b, fmt.Errorf("the exchange's name is over %d bytes", maxName)
	}
	return b, nil
}

// link is a connection with one channel, in confirm mode. After any fault it is replaced whole.
type link struct {
	socket     net.Conn
	connection *amqp.Connection
	channel    *amqp.Channel
	// closure waits for the channel to close, and returns why it did, if that is known.
	closure func() *amqp.Error

	unconfirmed chan struct{}
	returns     chan amqp.Return
	mu          sync.Mutex
	returned    map[string]int
}

// connect opens a link, declares the exchange, and runs setUp, if it is given.
func (b broker) connect(ctx context.Context, setUp func(context.Context, *link) error) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	l := &link{unconfirmed: make(chan struct{}, maxUnconfirmed), returns: make(chan amqp.Return, maxUnconfirmed), returned: map[string]int{}}
	// The client takes no context, so the way to stop it is to close its socket.
	spare := func() bool { return true }
	config := amqp.Config{TLSClientConfig: b.tls.Clone(), Dial: func(network, address string) (_ net.Conn, err error) {
		if l.socket, err = new(net.Dialer).DialContext(ctx, network, address); err == nil {
			spare = context.AfterFunc(ctx, l.sever)
		}
		return l.socket, err
	}}
	var err error
	if l.connection, err = amqp.DialConfig(b.url, config); err == nil {
		err = l.open(b.exchange)
	}
	if err == nil && setUp != nil {
		err = setUp(ctx, l)
	}
	if err == nil && !spare() {
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("connect to RabbitMQ: %w", errors.Join(err, ctx.Err()))
	}
	return l, nil
}

func (l *link) open(exchange string) (err error) {
	if l.channel, err = l.connection.Channel(); err != nil {
		return err
	}
	closed := l.channel.NotifyClose(make(chan *amqp.Error, 1))
	l.closure = sync.OnceValue(func() *amqp.Error { return <-closed })
	l.channel.NotifyReturn(l.returns)
	if err := l.channel.Confirm(false); err != nil {
		return err
	}
	if err := l.channel.ExchangeDeclare(exchange, amqp.ExchangeTopic, true, false, false, false, nil); err != nil {
		return fmt.Errorf("declare the durable topic exchange %q: %w", exchange, err)
	}
	return nil
}

// sever ends every call that waits on the link.
func (l *link) sever() { l.socket.Close() }

// close says goodbye, if the broker listens.
func (l *link) close() {
	defer time.AfterFunc(closeLimit, l.sever).Stop()
	l.connection.Close()
	l.sever()
}
