package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const (
	// soakSamples is no multiple of the TTL monitor's ten passes, so samples fall all over its cycle.
	soakSamples = 27
	// slowestSeeding, in records a second, says how far past the soak the expiries must reach.
	slowestSeeding = 20_000
	// soakMargin covers the warm-up.
	soakMargin = 5 * time.Second

	longestOverdue = "longest overdue in TTL intervals"
	heapGrowth     = "heap growth %"
)

func soakRows(length time.Duration) []row {
	// A short soak gets a quicker monitor, to see as many passes as a full one.
	interval := min(max(length/10, time.Second), defaultTTLInterval).Truncate(time.Second)
	return []row{{
		name: "soak", title: fmt.Sprintf("64 callers, a soak of %.0f seconds", length.Seconds()),
		on: deployment{ttlInterval: interval}, rounds: 1,
		sides: []side{oncebox.measured(soak)},
		targets: []target{
			// A monitor that keeps pace leaves a record for one sleep and one pass at most.
			{figure: longestOverdue, relation: atMost, bound: 2},
			{figure: heapGrowth, relation: atMost, bound: 10},
		},
	}}
}

// soak runs while records expire as fast as new ones are written. No window
// is short enough for its own records to expire, so seeded ones stand in.
func soak(ctx context.Context, s *stage) (figures, error) {
	trial, err := s.round(ctx)
	if err != nil {
		return nil, err
	}
	if err := seedExpiring(ctx, s, trial[rate]); err != nil {
		return nil, fmt.Errorf("seed: %w", err)
	}
	var monitor struct {
		Seconds float64 `bson:"ttlMonitorSleepSecs"`
	}
	if err := s.server.admin(ctx, bson.D{{Key: "getParameter", Value: 1}, {Key: "ttlMonitorSleepSecs", Value: 1}}).Decode(&monitor); err != nil {
		return nil, err
	}

	var overdue, ages, heap []float64
	f, err := s.load(ctx, func(ctx context.Context) error {
		began := time.Now()
		for i := range soakSamples {
			if err := pause(ctx, time.Until(began.Add(s.soak*time.Duration(i+1)/soakSamples))); err != nil {
				return err
			}
			count, age, err := overdueRecords(ctx, s.db.Collection(inboxCollection))
			if err != nil {
				return err
			}
			overdue, ages, heap = append(overdue, float64(count)), append(ages, age.Seconds()), append(heap, liveHeap()/mebibyte)
			fmt.Fprintf(s.progress, "soak at %s: %d records overdue, heap %.1f MiB\n", time.Since(began).Round(time.Second), count, heap[i])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	const third = soakSamples / 3
	f["TTL interval s"], f["expiries/s"] = monitor.Seconds, trial[rate]
	// The first third may still hold what expired during the seeding.
	f[longestOverdue] = slices.Max(ages[third:]) / monitor.Seconds
	f[heapGrowth] = 100 * (median(heap[2*third:])/median(heap[:third]) - 1)
	s.notes = append(s.notes, "overdue records over time: "+series(overdue), "live heap in MiB over time: "+series(heap))
	return f, nil
}

// seedExpiring writes records that expire at a steady rate from its return until
// past the soak. It goes from the last expiry back, and ends on meeting the present.
func seedExpiring(ctx context.Context, s *stage, perSecond float64) error {
	if perSecond == 0 {
		return errors.New("no call was answered in the trial round; raise -for")
	}
	span := time.Duration(float64(s.soak+soakMargin) * (1 + perSecond/slowestSeeding))
	last, count := time.Now().Add(span), int(span.Seconds()*perSecond)
	fmt.Fprintf(s.progress, "soak: seeding up to %d records\n", count)
	return s.insert(ctx, inboxCollection, count, func(i int) bson.Raw {
		expires := last.Add(-time.Duration(float64(i) / perSecond * float64(time.Second)))
		if expires.Before(time.Now()) {
			return nil
		}
		c := call{id: seededID(i), entry: entryID(i % s.work.entries)}
		return recordDocument(expiringOperation, c, receipt{Balance: 1}, expires.Add(-retention))
	})
}

// overdueRecords counts the records that have expired and are still there, and gives the age of the oldest.
func overdueRecords(ctx context.Context, records *mongo.Collection) (int64, time.Duration, error) {
	now := time.Now()
	expired := bson.M{"expires": bson.M{"$lt": now}}
	oldest, err := records.FindOne(ctx, expired, options.FindOne().SetSort(bson.M{"expires": 1})).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return 0, 0, nil
	}
	if err != nil {
		return 0, 0, err
	}
	count, err := records.CountDocuments(ctx, expired)
	return count, now.Sub(oldest.Lookup("expires").Time()), err
}

// liveHeap is the bytes that the last collection found in use.
func liveHeap() float64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64())
}

func series(values []float64) string {
	shown := make([]string, len(values))
	for i, value := range values {
		shown[i] = number(value)
	}
	return strings.Join(shown, " ")
}
