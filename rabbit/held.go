package rabbit

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/oncebox/oncebox/internal/background"
)

// The broker sends no more than the prefetch, so a backlog behind one stuck message would
// keep every other stream waiting. Such a stream is set aside: its messages move to the
// held queue, and are consumed from there under a prefetch of its own.
//
// Order holds through a crash because what a stream has in the held queue is always older
// than what it has in the main one: messages move oldest first, each after the one before
// is confirmed, and a session takes in the whole held queue before it starts on the main
// one. A move that is cut short leaves a duplicate, which the receiver recognises.

const (
	// stuckAfter is how long a message may keep a crowd waiting before its stream is set aside.
	stuckAfter = time.Second
	// standbyPause is the pause between a waiting instance's looks at the held queue.
	standbyPause = time.Second
	// wakeType marks an empty message, which only shows an instance that it is the active one.
	wakeType = "oncebox:wake"
)

// parcel is a message that is to move, with the stamp by which it will be known again.
type parcel struct {
	message *amqp.Delivery
	stamp   string
}

// makeRoom sets the longest stuck lanes aside, until those that are left are no crowd.
func (s *session) makeRoom(wanted context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	type backlog struct {
		lane   *lane
		behind int
	}
	var stuck []backlog
	var behind, aside int
	for _, l := range s.lanes {
		if l.awaited != "" {
			aside++
		} else if at := slices.IndexFunc(l.waiting, s.isFresh); at >= 0 && time.Since(l.since) >= stuckAfter {
			b := backlog{l, len(l.waiting) - max(at, 1)}
			stuck, behind = append(stuck, b), behind+b.behind
		}
	}
	slices.SortFunc(stuck, func(a, b backlog) int { return b.behind - a.behind })
	for ; behind >= s.crowd() && aside < s.config.Prefetch; aside++ {
		l := stuck[0].lane
		stuck, behind = stuck[1:], behind-stuck[0].behind
		s.log.Warn().Str("event", l.waiting[0].MessageId).Msg("a message holds up a backlog, which moves to the held queue")
		for _, message := range l.waiting {
			if s.isFresh(message) {
				s.setAside(wanted, l, message)
			}
		}
		l.waiting = slices.DeleteFunc(l.waiting, s.isFresh)
	}
}

// setAside needs the session's mutex.
func (s *session) setAside(wanted context.Context, l *lane, message *amqp.Delivery) {
	l.awaited = rand.Text()
	if l.leaving = append(l.leaving, parcel{message, l.awaited}); !l.moving {
		l.moving = true
		s.workers.Go(func() {
			for p, more := s.nextParcel(l); more && s.move(wanted, p); {
				p, more = s.nextParcel(l)
			}
		})
	}
}

func (s *session) nextParcel(l *lane) (p parcel, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.moving = len(l.leaving) > 0; l.moving {
		p, l.leaving[0], l.leaving = l.leaving[0], parcel{}, l.leaving[1:]
	}
	return p, l.moving
}

// move keeps trying, and reports false once the session is over.
func (s *session) move(wanted context.Context, p parcel) bool {
	for wanted.Err() == nil {
		if s.forward(wanted, s.config.Queue+heldSuffix, copyOf(p.message, headerHeld, p.stamp)) == nil {
			return p.message.Ack(false) == nil
		}
		background.Sleep(wanted, longestPause)
	}
	return false
}

// awaitTurn returns the first message, which is the only sign that this instance is the active
// one. If the held queue has messages and nobody to read them, it sees to it that one comes.
func (s *session) awaitTurn(wanted context.Context) (*amqp.Delivery, error) {
	for {
		select {
		case <-wanted.Done():
			return nil, wanted.Err()
		case message, open := <-s.messages:
			if !open {
				return nil, s.whyEnded()
			}
			return &message, nil
		case <-time.After(standbyPause):
		}
		held, err := s.inspectHeld(wanted)
		if err != nil {
			return nil, err
		}
		if held.Messages > 0 && held.Consumers == 0 {
			_ = s.forward(wanted, s.config.Queue, amqp.Publishing{Type: wakeType}) // or at the next look
		}
	}
}

func (s *session) inspectHeld(wanted context.Context) (held amqp.Queue, err error) {
	name := s.config.Queue + heldSuffix
	err = s.link.ask(wanted, name, func() (err error) {
		held, err = s.link.channel.QueueDeclarePassive(name, true, false, false, false, nil)
		return err
	})
	return held, err
}

// takeOver puts what earlier sessions left in the held queue into the lanes, and subscribes to it.
func (s *session) takeOver(life, wanted context.Context) (<-chan amqp.Delivery, error) {
	// What the last instance had in hand is back once its subscription is gone.
	for {
		held, err := s.inspectHeld(wanted)
		if err != nil {
			return nil, err
		}
		if held.Consumers == 0 {
			break
		}
		s.log.Warn().Msg("the consumer waits for another to leave its held queue")
		if !background.Sleep(wanted, standbyPause) {
			return nil, wanted.Err()
		}
	}
	name := s.config.Queue + heldSuffix
	closed := s.link.channel.NotifyClose(make(chan *amqp.Error, 1))
	for {
		select {
		case s.inherited <- struct{}{}:
		case <-closed:
			return nil, s.whyEnded()
		case <-wanted.Done():
			return nil, wanted.Err()
		}
		// A subscription would not say where the queue ends. Stop does not cut this short, since calls may be under way.
		var message amqp.Delivery
		var found bool
		err := s.link.ask(life, name, func() (err error) {
			message, found, err = s.link.channel.Get(name, false)
			return err
		})
		if err != nil {
			return nil, err
		}
		if !found {
			return s.link.subscribe(life, name, s.config.Prefetch)
		}
		s.enqueue(life, wanted, &message)
	}
}

// release makes room for another inherited message, if this was one.
func (s *session) release(message *amqp.Delivery) {
	if message.ConsumerTag == "" {
		<-s.inherited
	}
}
