package schedule

import (
	"context"
	"slices"
	"time"

	"github.com/oncebox/oncebox/faults/internal/cluster"
	"github.com/oncebox/oncebox/faults/internal/history"
)

// headStart is how long a runner that wakes has to commit before the one that replaced it hears from the provider.
const headStart = time.Second

// pausePastLease pauses a service in the middle of a step, and wakes it when another is in the middle of the same step.
func (s *strike) pausePastLease(ctx context.Context) (bool, error) {
	provider := s.cluster.Provider
	_, releaseFirst := provider.Hold()
	defer releaseFirst()
	from := len(provider.Seen())
	var victim *cluster.Instance
	var caught history.Sending
	if !happens(ctx, func() bool {
		for _, sending := range provider.Seen()[from:] {
			for _, instance := range s.cluster.Instances {
				if sending.Key != "" && sending.Instance == instance.Name() {
					victim, caught = instance, sending
				}
			}
		}
		return victim != nil
	}) {
		return false, nil
	}
	if err := victim.Process().Freeze(); err != nil {
		return false, err
	}
	stop, release := provider.Hold()
	defer release()
	releaseFirst()
	s.workload.Resend(ctx, caught.Call)
	takenOver := happens(ctx, func() bool {
		return slices.ContainsFunc(provider.Seen()[from:], func(later history.Sending) bool {
			return later.Call == caught.Call && later.Instance != caught.Instance && later.Run > caught.At
		})
	})
	stop()
	err := victim.Process().Thaw()
	cluster.Sleep(ctx, headStart)
	return takenOver, err
}
