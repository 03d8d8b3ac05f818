package step_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/step"
)

func TestCrashesStrikeAtEachBoundary(t *testing.T) {
	t.Parallel()
	tally := func(provider step.Provider) (runsAndSends [][2]int) {
		oncetest.Crashes(t, func(t *testing.T, ctx context.Context) {
			a, runs := newRemote("a", provider), 0
			s := openShop(t, oncetest.Database(t), func(ctx context.Context, account *Account, in Order) (Account, error) {
				runs++
				return paying(a)(ctx, account, in)
			})
			_, err := s.buy.Call(ctx, theCall, order)
			require.NoError(t, err)
			require.Len(t, a.Effects(), 1)
			runsAndSends = append(runsAndSends, [2]int{runs, len(a.Keys())})
		})
		return runsAndSends
	}
	require.Equal(t, [][2]int{{1, 1}, {2, 1}, {2, 1}, {2, 2}, {2, 1}}, tally(keyed))
	require.Equal(t, [][2]int{{1, 1}, {2, 1}, {2, 1}}, tally(step.Provider{}))
}
