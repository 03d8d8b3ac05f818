package rabbit

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// laneKey names messages that are delivered one at a time.
type laneKey struct{ source, stream, id string }

func keyOf(message *amqp.Delivery) laneKey {
	if stream, _ := message.Headers[headerStream].(string); stream != "" {
		return laneKey{source: message.AppId, stream: stream}
	}
	return laneKey{id: message.MessageId}
}

// lane is a stream that has messages in hand or in the held queue. The session's mutex guards it.
type lane struct {
	key laneKey
	// waiting starts with the message that is being delivered.
	waiting []*amqp.Delivery
	working bool
	// since is when that message came first, or last found its receiver down.
	since time.Time

	// leaving is on its way to the held queue. While awaited is set, it is the
	// stamp of the last message sent there, and new ones must go the same way.
	leaving []parcel
	moving  bool
	awaited string

	// history belongs to the lane's worker.
	history history
}

func (s *session) enqueue(life, wanted context.Context, message *amqp.Delivery) {
	if message.Type == wakeType && s.isFresh(message) {
		_ = message.Ack(false) // a broken link ends the session anyway
		return
	}
	key := keyOf(message)
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lanes[key]
	if l == nil {
		l = &lane{key: key}
		s.lanes[key] = l
	}
	if s.isFresh(message) && l.awaited != "" {
		s.setAside(wanted, l, message)
		return
	}
	if stamp, _ := message.Headers[headerHeld].(string); stamp == l.awaited {
		l.awaited = ""
	}
	if l.waiting = append(l.waiting, message); !l.working {
		l.working, l.since = true, time.Now()
		s.workers.Go(func() { s.work(life, wanted, l) })
	}
}

// isFresh reports whether a message came from the main queue rather than the held one.
func (s *session) isFresh(message *amqp.Delivery) bool { return message.ConsumerTag == s.config.Queue }

// head returns the message to deliver. When there is none, the worker must end.
func (s *session) head(l *lane) *amqp.Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(l.waiting) > 0 {
		return l.waiting[0]
	}
	if l.working = false; l.awaited == "" {
		delete(s.lanes, l.key)
	}
	return nil
}

// pop takes the head out of its lane, and reports false if it has been set aside meanwhile.
func (s *session) pop(l *lane, head *amqp.Delivery) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(l.waiting) == 0 || l.waiting[0] != head {
		return false
	}
	l.waiting[0], l.waiting, l.since = nil, l.waiting[1:], time.Now()
	return true
}

// excuse notes that the lane waits for what every other lane waits for too.
func (s *session) excuse(l *lane) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.since = time.Now()
}

// crowd is how many waiting messages are in the way of others.
func (s *session) crowd() int { return max(s.config.Prefetch/2, 1) }

func (s *session) isCrowded(l *lane) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(l.waiting) > s.crowd()
}
