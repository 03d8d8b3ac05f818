package rabbit

import (
	"context"
	"errors"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

// session is a consumer's work on one link.
type session struct {
	*Consumer
	link     *link
	messages <-chan amqp.Delivery
	workers  sync.WaitGroup
	burying  sync.Mutex

	mu sync.Mutex
	// lanes holds the messages that wait behind the one being delivered.
	lanes map[lane][]*amqp.Delivery
}

// lane names messages that are delivered one at a time.
type lane struct{ source, stream, id string }

func laneOf(message *amqp.Delivery) lane {
	if stream, _ := message.Headers[headerStream].(string); stream != "" {
		return lane{source: message.AppId, stream: stream}
	}
	return lane{id: message.MessageId}
}

// consume delivers messages until the link breaks or it is no longer wanted, and says which.
func (s *session) consume(life, wanted context.Context) error {
	defer context.AfterFunc(life, s.link.sever)()
	wanted, finish := context.WithCancel(wanted)
	// The link closes last: until then no other instance gets a message, so none overtakes a call under way.
	defer s.link.close()
	defer s.workers.Wait()
	defer finish()
	for {
		select {
		case <-wanted.Done():
			return wanted.Err()
		case message, open := <-s.messages:
			if open {
				s.enqueue(life, wanted, &message)
			} else if s.link.channel.IsClosed() && s.link.closure() != nil {
				return s.link.closure()
			} else {
				return errors.New("the broker ended the subscription")
			}
		}
	}
}

func (s *session) enqueue(life, wanted context.Context, message *amqp.Delivery) {
	key := laneOf(message)
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiting, busy := s.lanes[key]; busy {
		s.lanes[key] = append(waiting, message)
		return
	}
	s.lanes[key] = nil
	s.workers.Go(func() {
		// A lane whose message is not settled stays busy, so the rest go back to the queue behind it.
		var failing bool
		for message != nil && s.settle(life, wanted, message, &failing) {
			message = s.next(key)
		}
	})
}

// crowds reports whether the messages that wait in a lane take up most of the prefetch.
func (s *session) crowds(key lane) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.lanes[key]) >= max(s.config.Prefetch/2, 1)
}

func (s *session) next(key lane) *amqp.Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := s.lanes[key]
	if len(waiting) == 0 {
		delete(s.lanes, key)
		return nil
	}
	message := waiting[0]
	waiting[0], s.lanes[key] = nil, waiting[1:]
	return message
}
