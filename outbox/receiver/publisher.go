package receiver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oncebox/oncebox/outbox"
)

// Publisher returns an in-process publisher, which needs no broker. An event is
// published once every set that receives its label has committed its call.
func Publisher(sets ...*Set) outbox.Publisher {
	return publisher{slices.Clone(sets)}
}

type publisher struct{ sets []*Set }

// Labels lets a relay find the receivers that wait for an event which its source does not emit.
func (p publisher) Labels() (labels []string) {
	for _, set := range p.sets {
		labels = append(labels, set.declared...)
	}
	return labels
}

func (p publisher) Publish(ctx context.Context, event outbox.Event) error {
	served, heard := slices.Clone(event.Served), false
	var failures, outages []error
	for _, set := range p.sets {
		if _, receives := set.routes[event.Label]; !receives {
			continue
		}
		if heard = true; slices.Contains(served, set.name) {
			continue
		}
		switch err := set.Deliver(ctx, event); {
		case err == nil:
			served = append(served, set.name)
		case errors.Is(err, outbox.ErrUnavailable):
			outages = append(outages, err)
		default:
			failures = append(failures, err)
		}
	}
	if !heard {
		return fmt.Errorf("%w: no component in this process has a receiver for %s", outbox.ErrUnroutable, event.Label)
	}
	// One receiver's outage must not hide that another keeps failing.
	if len(failures) == 0 {
		failures = outages
	}
	if len(failures) == 0 {
		return nil
	}
	return &outbox.Failure{Err: errors.Join(failures...), Served: served}
}
