package schedule

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/faults/internal/cluster"
	"github.com/oncebox/oncebox/internal/testkit/wire"
)

const (
	commitCommand = "commitTransaction"
	// burst is the mean length of a fault that acts on commands.
	burst = 400 * time.Millisecond
	// evidenceLimit is how long such a fault waits for a command to act on.
	evidenceLimit = 30 * time.Second
)

// happens waits for evidence.
func happens(ctx context.Context, evidence func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, evidenceLimit)
	defer cancel()
	for !evidence() && cluster.Sleep(ctx, 10*time.Millisecond) {
	}
	return evidence()
}

// linkFaults is one fault on every link between a service and MongoDB.
type linkFaults []*wire.Fault

func (s *strike) onLinks(set func(*wire.Proxy) *wire.Fault) (faults linkFaults) {
	for _, instance := range s.cluster.Instances {
		for _, link := range instance.Links {
			faults = append(faults, set(link))
		}
	}
	return faults
}

func (l linkFaults) fired() bool {
	return slices.ContainsFunc(l, func(f *wire.Fault) bool { return f.Fired() > 0 })
}

func (l linkFaults) release() {
	for _, fault := range l {
		fault.Release()
	}
}

func (s *strike) loseCommitReplies(ctx context.Context) (bool, error) {
	// More than one, since the driver retries a commit once by itself.
	count := 2 + s.IntN(10)
	drops := s.onLinks(func(link *wire.Proxy) *wire.Fault { return link.DropReplies(commitCommand, count) })
	defer drops.release()
	cluster.Sleep(ctx, s.around(burst))
	return happens(ctx, drops.fired), nil
}

func (s *strike) resetConnections(ctx context.Context) (bool, error) {
	broken := 0
	for range 3 {
		for _, link := range pick(s, s.cluster.Instances).Links {
			broken += link.Reset()
		}
		cluster.Sleep(ctx, s.around(burst/3))
	}
	return broken > 0, nil
}

func (s *strike) transientErrors(ctx context.Context) (bool, error) {
	// LockTimeout, ShutdownInProgress, PrimarySteppedDown, ExceededTimeLimit and NotWritablePrimary. A fail point
	// leaves the transaction open, so it cannot stand in for the errors which say that it has ended.
	return s.failCommands(ctx, bson.M{
		"failCommands": []string{"find", "aggregate", "insert", "update", "bulkWrite", commitCommand, "abortTransaction", "killSessions"},
		"errorCode":    pick(s, []int{24, 91, 189, 262, 10107}),
	})
}

func (s *strike) writeConcernErrors(ctx context.Context) (bool, error) {
	// WriteConcernFailed, ShutdownInProgress and InterruptedDueToReplStateChange.
	return s.failCommands(ctx, bson.M{
		"failCommands":      []string{commitCommand},
		"writeConcernError": bson.M{"code": pick(s, []int{64, 91, 11602}), "errmsg": "caused by a fail point"},
	})
}

// failCommands sets a fail point for one instance. The server counts how often it was entered.
func (s *strike) failCommands(ctx context.Context, data bson.M) (bool, error) {
	front, err := s.cluster.Front(ctx)
	if err != nil {
		return false, err
	}
	data["appName"] = pick(s, s.cluster.Instances).Name()
	var entered [2]struct{ Count int }
	for i, mode := range []any{bson.M{"activationProbability": 0.4}, "off"} {
		cluster.Sleep(ctx, time.Duration(i)*s.around(2*burst))
		err := cluster.Await(ctx, "the fail point", func(ctx context.Context) error {
			return cluster.Admin(ctx, front, bson.E{Key: "configureFailPoint", Value: "failCommand"},
				bson.E{Key: "mode", Value: mode}, bson.E{Key: "data", Value: data}).Decode(&entered[i])
		})
		if err != nil {
			return false, err
		}
	}
	return entered[1].Count > entered[0].Count, nil
}

func (s *strike) cancelBefore(ctx context.Context) (bool, error) {
	return s.cancel(ctx, &s.workload.CancelledBefore), nil
}

// cancelDuring holds commits on their way, so that they arrive after their callers have left.
func (s *strike) cancelDuring(ctx context.Context) (bool, error) {
	holds := s.onLinks(func(link *wire.Proxy) *wire.Fault { return link.Hold(commitCommand, 1) })
	defer holds.release()
	return s.cancel(ctx, &s.workload.CancelledDuring) && holds.fired(), nil
}

func (s *strike) cancel(ctx context.Context, count *atomic.Int64) bool {
	before := count.Load()
	s.workload.Impatient.Store(true)
	defer s.workload.Impatient.Store(false)
	cluster.Sleep(ctx, s.around(burst))
	return happens(ctx, func() bool { return count.Load() > before })
}
