package deploy_test

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	// The service is built by another process. This import makes go test run again when the engine has changed.
	_ "github.com/oncebox/oncebox/inbox"
)

// otherThan gives each version the other.
var otherThan = map[string]string{released: current, current: released}

func TestCallsSentToBothVersionsTakeEffectOnce(t *testing.T) {
	t.Parallel()
	const callers, callsEach, quietEntries = 12, 40, 30
	for relaying := range otherThan {
		t.Run("the "+relaying+" version relays the events", func(t *testing.T) {
			t.Parallel()
			d := newDeployment(t)
			both := []*instance{d.start(released, server.URI, relaying == released), d.start(current, server.URI, relaying == current)}

			group, ctx := errgroup.WithContext(t.Context())
			for caller := range callers {
				group.Go(func() error {
					for n := range callsEach {
						quiet := fmt.Sprint("quiet-", rand.IntN(quietEntries))
						choices := []call{newCall(deposit, hot), newCall(deposit, quiet), newCall(open, ""), newCall(pay, hot), newCall(pay, quiet)}
						c, first, second := choices[n%len(choices)], both[caller%2], both[1-caller%2]
						// Most copies race. The others come in turn, so that each version must also replay the other's records.
						var copies errgroup.Group
						if n%4 == 0 {
							copies.SetLimit(1)
						}
						copies.Go(func() error { return d.send(ctx, first, c) })
						copies.Go(func() error { return d.send(ctx, second, c) })
						if err := copies.Wait(); err != nil {
							return err
						}
					}
					return nil
				})
			}
			require.NoError(t, group.Wait())

			d.check()
			committed := map[[2]string]int{}
			for c, reply := range d.replies {
				committed[[2]string{c.Operation, reply.By}]++
			}
			require.Len(t, committed, 6, "each version must have committed each of the three operations")
		})
	}
}

func TestNeitherVersionStarvesOnAHotEntry(t *testing.T) {
	t.Parallel()
	// The least share is the one that the benchmark asks for among instances of one version.
	const callersEach, leastShare = 8, 0.1
	for operation, total := range map[string]int64{deposit: 1500, pay: 600} {
		t.Run(operation, func(t *testing.T) {
			t.Parallel()
			d := newDeployment(t)
			both := []*instance{d.start(released, server.URI, true), d.start(current, server.URI, true)}

			var sent atomic.Int64
			group, ctx := errgroup.WithContext(t.Context())
			for caller := range 2 * callersEach {
				group.Go(func() (err error) {
					for err == nil && sent.Add(1) <= total {
						err = d.send(ctx, both[caller%2], newCall(operation, hot))
					}
					return err
				})
			}
			require.NoError(t, group.Wait())

			d.check()
			committed := map[string]float64{}
			for _, reply := range d.replies {
				committed[reply.By]++
			}
			t.Log("calls committed:", committed)
			for version := range otherThan {
				require.GreaterOrEqual(t, committed[version]/float64(total), leastShare, "the share of the %s version", version)
			}
		})
	}
}
