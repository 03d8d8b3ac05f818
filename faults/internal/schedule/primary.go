package schedule

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/faults/internal/cluster"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/internal/testkit/wire"
)

// failOver waits for another member to take over from old, and for the entries to be written there.
func (s *strike) failOver(ctx context.Context, set *cluster.Set, old *servers.Member) error {
	if err := set.Elected(ctx, old); err != nil {
		return err
	}
	s.measureStall(ctx, time.Now())
	return nil
}

// failOverSilence is failOver from a member that has gone silent. A secondary would go on
// reporting its progress there for 30 seconds, and so slow every majority write.
func (s *strike) failOverSilence(ctx context.Context, set *cluster.Set, old *servers.Member) error {
	if err := set.Elected(ctx, old); err != nil {
		return err
	}
	set.Peers[old.Addr].Reset()
	return s.failOver(ctx, set, old)
}

func (s *strike) killPrimary(ctx context.Context) (bool, error) {
	set := pick(s, s.cluster.Sets)
	old := set.Leader
	old.Kill()
	return true, errors.Join(s.failOver(ctx, set, old), old.Restart(ctx))
}

func (s *strike) freezePrimary(ctx context.Context) (bool, error) {
	set := pick(s, s.cluster.Sets)
	old := set.Leader
	if err := old.Freeze(); err != nil {
		return false, err
	}
	return true, errors.Join(s.failOverSilence(ctx, set, old), old.Thaw())
}

func (s *strike) stepDown(ctx context.Context) (bool, error) {
	set := pick(s, s.cluster.Sets)
	old := set.Leader
	if !handOver(ctx, old) {
		return false, nil
	}
	return true, s.failOver(ctx, set, old)
}

// handOver reports whether the primary agreed to step down. It refuses if no secondary catches up in time.
func handOver(ctx context.Context, primary *servers.Member) bool {
	return cluster.Admin(ctx, primary, bson.E{Key: "replSetStepDown", Value: 3}, bson.E{Key: "secondaryCatchUpPeriodSecs", Value: 2}).Err() == nil
}

// rollBack cuts the primary off from its peers. Services go on writing to it until it learns that it was deposed.
func (s *strike) rollBack(ctx context.Context) (bool, error) {
	set := pick(s, s.cluster.Sets)
	old := set.Leader
	before, err := cluster.RollbackID(ctx, old)
	if err != nil {
		return false, err
	}
	// mongos comes by the same proxy as the peers, so replication stops a moment before the rest.
	peers := set.Peers[old.Addr]
	replication := peers.HoldReplies("getMore", wire.All)
	cluster.Sleep(ctx, s.around(300*time.Millisecond))
	peers.BlackHole()
	err = s.failOverSilence(ctx, set, old)
	peers.Reset()
	replication.Release()
	peers.Heal()
	if err := errors.Join(err, s.recover(ctx)); err != nil {
		return false, err
	}
	after, err := cluster.RollbackID(ctx, old)
	return after != before, err
}

// doubtAcrossFailover loses the replies to commits until another member has to answer for them.
func (s *strike) doubtAcrossFailover(ctx context.Context) (bool, error) {
	set := pick(s, s.cluster.Sets)
	old := set.Leader
	drops := s.onLinks(func(link *wire.Proxy) *wire.Fault { return link.DropReplies(commitCommand, wire.All) })
	defer drops.release()
	if !happens(ctx, drops.fired) || !handOver(ctx, old) {
		return false, nil
	}
	drops.release()
	return true, s.failOver(ctx, set, old)
}
