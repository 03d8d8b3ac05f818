package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/outbox/receiver"
	"github.com/oncebox/oncebox/rabbit"
)

// worker is a consumer or a relay.
type worker interface {
	Start(context.Context) error
	Stop(context.Context) error
}

// events carries the components' events to each other.
type events struct {
	consumers, relays []worker
	broker            *rabbit.Publisher
}

// newEvents goes through RabbitMQ or, with no URL, stays in this process.
func newEvents(l *ledger, amqpURL string) (*events, error) {
	lines, linesErr := receiver.New(l.journal, receiver.Config{Entries: map[string]receiver.EntryFunc{
		"ledger.accounts.moved": func(event outbox.Event) (string, error) { return event.ID, nil },
	}})
	refunds, refundsErr := receiver.New(l.accounts, receiver.Config{Entries: map[string]receiver.EntryFunc{
		"ledger.reversals.granted": receiver.EntryIn("account"),
	}})
	if err := errors.Join(linesErr, refundsErr); err != nil {
		return nil, err
	}
	e, publisher := new(events), receiver.Publisher(lines, refunds)
	if amqpURL != "" {
		if err := e.useBroker(l, amqpURL, lines, refunds); err != nil {
			return nil, err
		}
		publisher = e.broker
	}
	for _, source := range []*operation.Component{l.accounts, l.reversals} {
		relay, err := outbox.NewRelay(source, publisher, outbox.Config{})
		if err != nil {
			return nil, err
		}
		e.relays = append(e.relays, relay)
	}
	return e, nil
}

func (e *events) useBroker(l *ledger, url string, sets ...*receiver.Set) (err error) {
	// Ledgers with different databases may share a broker.
	exchange := l.db.Name() + ".events"
	for _, set := range sets {
		consumer, err := rabbit.NewConsumer(url, set, rabbit.ConsumerConfig{
			Exchange: exchange, Queue: l.db.Name() + "." + set.Name(), Logger: l.config.Logger, Metrics: l.config.Metrics,
		})
		if err != nil {
			return err
		}
		e.consumers = append(e.consumers, consumer)
	}
	e.broker, err = rabbit.NewPublisher(url, rabbit.PublisherConfig{Exchange: exchange})
	return err
}

// start keeps trying until ctx ends, so that a broker which is down delays events and nothing else.
func (e *events) start(ctx context.Context, report func(error)) {
	// The consumers go first, since they declare the queues that the relays send to.
	for _, workers := range [][]worker{e.consumers, e.relays} {
		var starting sync.WaitGroup
		for _, w := range workers {
			starting.Go(func() { keepStarting(ctx, w, report) })
		}
		starting.Wait()
	}
}

func keepStarting(ctx context.Context, w worker, report func(error)) {
	for err := w.Start(ctx); err != nil && ctx.Err() == nil; err = w.Start(ctx) {
		report(err)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

func (e *events) stop(ctx context.Context) (err error) {
	for _, w := range slices.Concat(e.relays, e.consumers) {
		err = errors.Join(err, w.Stop(ctx))
	}
	if e.broker != nil {
		e.broker.Close()
	}
	return err
}
