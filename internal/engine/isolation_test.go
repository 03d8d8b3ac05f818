package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/internal/testkit/memstore"
)

// These tests show that one call's trouble is not another's. Their clock is the simulated one.

// startEngine returns an engine whose commands take a millisecond.
func startEngine(db *memstore.Database) *Engine {
	at := func(memstore.Point) error { time.Sleep(time.Millisecond); return nil }
	return New(memstore.Store{Database: db, At: at}, store.NewTasks(), new(tally))
}

// rewrite gives a document new content of about the given size. meanwhile runs while the call has it.
func rewrite(e *Engine, request Request, id string, size int, meanwhile func()) error {
	key := store.StringKey("db.things", id)
	request.Keys = []store.Key{key}
	_, err := e.Execute(context.Background(), request, func(ctx context.Context, a *Attempt) (*Work, error) {
		if _, err := a.Take(ctx); err != nil {
			return nil, err
		}
		meanwhile()
		doc, err := bson.Marshal(bson.D{{Key: "_id", Value: id}, {Key: "new", Value: bson.NewObjectID()}, {Key: "pad", Value: make([]byte, size)}})
		return &Work{Changes: []Change{{key, doc}}}, err
	})
	return err
}

func TestNestedCallsDoNotWaitForTheMemoryOfTheirMakers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const makers, size = 150, 256 << 10
		e := startEngine(memstore.NewDatabase(nil))
		for i := range 2 * makers {
			require.NoError(t, rewrite(e, Request{}, fmt.Sprint(i), size, func() {}))
		}
		e.memory.sizes["db.things"] = size
		start := time.Now()
		var calls sync.WaitGroup
		for i := range makers {
			calls.Go(func() {
				assert.NoError(t, rewrite(e, Request{}, fmt.Sprint(i), size, sync.OnceFunc(func() {
					assert.NoError(t, rewrite(e, Request{Nested: true}, fmt.Sprint(makers+i), size, func() {}))
				})))
			})
		}
		calls.Wait()
		assert.Less(t, time.Since(start), 5*memoryStall)
		time.Sleep(time.Minute) // for the engine's goroutines to end
	})
}

func TestASlowHandlerOnAContendedDocumentLeavesOthersTheirPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := memstore.NewDatabase(nil)
		here, rival := startEngine(db), startEngine(db)
		end := time.Now().Add(20 * time.Second)
		var callers sync.WaitGroup
		repeat := func(e *Engine, id string, takes time.Duration) (longest *time.Duration) {
			longest = new(time.Duration)
			callers.Go(func() {
				for start := time.Now(); start.Before(end); start = time.Now() {
					assert.NoError(t, rewrite(e, Request{}, id, 0, func() { time.Sleep(takes) }))
					*longest = max(*longest, time.Since(start))
				}
			})
			return longest
		}
		for range 3 {
			repeat(rival, "slow", 3*time.Millisecond)
			repeat(rival, "quick", 3*time.Millisecond)
		}
		slowest := repeat(here, "slow", time.Second)
		longest := repeat(here, "quick", 2*time.Millisecond)
		callers.Wait()
		assert.Less(t, *slowest, 15*time.Second, "the slow call must commit while the rivals are still at work")
		assert.Less(t, *longest, time.Second/2)
		time.Sleep(time.Minute) // for the engine's goroutines to end
	})
}

func TestAKeyThatTheServerRefusesFailsOnlyItsOwnRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bad, refused := store.StringKey("db.forbidden", "a"), errors.New("not authorized")
		r := newReader(store.NewTasks(), func(_ context.Context, keys []store.Key) (store.Documents, error) {
			if time.Sleep(time.Millisecond); slices.Contains(keys, bad) {
				return nil, refused
			}
			return store.Documents{}, nil
		})
		var reads sync.WaitGroup
		for i := range 50 {
			key, want := store.StringKey("db.things", fmt.Sprint(i)), error(nil)
			if i%5 == 0 {
				key, want = bad, refused
			}
			reads.Go(func() {
				_, err := r.read(t.Context(), []store.Key{key})
				assert.Equal(t, want, err)
			})
		}
		reads.Wait()
	})
}
