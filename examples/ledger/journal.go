package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/operation"
)

const (
	kindDeposit  = "deposit"
	kindCharge   = "charge"
	kindReversal = "reversal"

	defaultPage = 1000
)

// movement is one change to a balance.
type movement struct {
	Account string `json:"account"`
	// Sequence counts the account's movements from 1.
	Sequence int64  `json:"sequence"`
	Kind     string `json:"kind"`
	Cents    int64  `json:"cents"`
	// Balance is what the movement left.
	Balance int64 `json:"balance"`
	// Reverses is the line of the charge that a reversal undoes.
	Reverses string `json:"reverses,omitempty"`
}

// line is a movement in the journal.
type line struct {
	ID string `json:"id"`
	movement
}

func (l *line) written() bool { return l.Sequence != 0 }

func writeLine(ctx context.Context, l *line, in movement) (struct{}, error) {
	if l.written() {
		// The event has come again after the inbox forgot it. A line is never edited.
		operation.Discard(ctx)
	}
	l.movement = in
	return struct{}{}, nil
}

func readLine(_ context.Context, l *line, _ struct{}) (*line, error) {
	if !l.written() {
		return nil, operation.ErrNotFound
	}
	return l, nil
}

func listLines(_ context.Context, lines []*line, _ struct{}) ([]*line, error) {
	return append([]*line{}, lines...), nil // none is [], not null
}

func pageOrder() bson.D {
	return bson.D{{Key: "account", Value: 1}, {Key: "sequence", Value: 1}, {Key: "_id", Value: 1}}
}

func indexJournal(ctx context.Context, lines *mongo.Collection) error {
	_, err := lines.Indexes().CreateOne(ctx, mongo.IndexModel{Keys: pageOrder()})
	return err
}

// selectPage picks the lines that a request asks for.
func selectPage(r *http.Request, request *operation.Request) error {
	query := r.URL.Query()
	after, err := strconv.ParseInt(cmp.Or(query.Get("after"), "0"), 10, 64)
	if err != nil {
		return errors.New("after must be the sequence of a line")
	}
	request.Limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPage)))
	if err != nil || request.Limit < 1 || request.Limit > operation.MaxEntries {
		return fmt.Errorf("limit must be 1 to %d", operation.MaxEntries)
	}
	request.Filter = bson.D{{Key: "account", Value: r.PathValue("id")}, {Key: "sequence", Value: bson.M{"$gt": after}}}
	request.Sort = pageOrder()
	return nil
}
