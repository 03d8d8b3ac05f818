package rabbit

import (
	"context"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// session is a consumer's work on one link.
type session struct {
	*Consumer
	link      *link
	messages  <-chan amqp.Delivery
	forwarder *Publisher
	workers   sync.WaitGroup
	burying   sync.Mutex
	// inherited has a token for each message in hand that an earlier session left in the held queue.
	inherited chan struct{}

	mu    sync.Mutex
	lanes map[laneKey]*lane
}

// consume delivers messages until the link breaks or it is no longer wanted, and says which.
func (s *session) consume(life, wanted context.Context) error {
	defer context.AfterFunc(life, s.link.sever)()
	wanted, finish := context.WithCancel(wanted)
	s.forwarder = newPublisher(s.broker)
	// The link closes last: until then no other instance gets a message, so none overtakes a call under way.
	defer s.link.close()
	defer s.forwarder.Close()
	defer s.workers.Wait()
	defer finish()

	first, err := s.awaitTurn(wanted)
	if err != nil {
		return err
	}
	held, err := s.takeOver(life, wanted)
	if err != nil {
		return err
	}
	s.enqueue(life, wanted, first)
	checks := time.NewTicker(stuckAfter / 4)
	defer checks.Stop()
	for {
		var message amqp.Delivery
		var open bool
		select {
		case <-wanted.Done():
			return wanted.Err()
		case <-checks.C:
			s.makeRoom(wanted)
			continue
		case message, open = <-s.messages:
		case message, open = <-held:
		}
		if !open {
			return s.whyEnded()
		}
		s.enqueue(life, wanted, &message)
	}
}

func (s *session) whyEnded() error {
	if s.link.channel.IsClosed() && s.link.closure() != nil {
		return s.link.closure()
	}
	return errors.New("the broker ended the subscription")
}
