package service

import (
	"context"
	_ "embed"
	"errors"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/outbox/receiver"
	"github.com/oncebox/oncebox/rabbit"
)

//go:embed journal.toa.yaml
var journalManifest []byte

// page lists an account's events in the order in which they were applied.
type page struct {
	Moves []history.Move `json:"moves"`
}

func note(_ context.Context, p *page, move history.Move) (struct{}, error) {
	p.Moves = append(p.Moves, move)
	return struct{}{}, nil
}

// startJournal relays the accounts' events to the broker, and applies those that come back.
func (s *Service) startJournal(ctx context.Context, db *mongo.Database, broker string, log zerolog.Logger) error {
	declared, err := manifest.Parse(journalManifest)
	if err != nil {
		return err
	}
	journal := operation.NewComponent(db, declared, operation.Config{Logger: log})
	operation.Transition(journal, "note", note)
	set, err := receiver.New(journal, receiver.Config{Entries: map[string]receiver.EntryFunc{"bank.accounts.changed": receiver.SameEntry}})
	if err != nil {
		return err
	}
	consumer, consumerErr := rabbit.NewConsumer(broker, set, rabbit.ConsumerConfig{Logger: log})
	publisher, publisherErr := rabbit.NewPublisher(broker, rabbit.PublisherConfig{})
	if err := errors.Join(consumerErr, publisherErr, journal.Start(ctx)); err != nil {
		return err
	}
	relay, err := outbox.NewRelay(s.accounts.Component, publisher, outbox.Config{})
	if err != nil {
		return err
	}
	return errors.Join(consumer.Start(ctx), relay.Start(ctx))
}
