package oncetest_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/oncetest"
)

func TestADeliveryCatchesWhatIsNotOnce(t *testing.T) {
	t.Parallel()
	for want, call := range map[string]func(effects *atomic.Int64, late bool) (bool, error){
		"": func(effects *atomic.Int64, _ bool) (bool, error) { effects.Store(1); return true, nil },
		"concurrently, the call has taken effect 8": func(effects *atomic.Int64, _ bool) (bool, error) { effects.Add(1); return true, nil },
		"has taken effect 0 times":                  func(*atomic.Int64, bool) (bool, error) { return true, nil },
		"late, the call was answered true":          func(effects *atomic.Int64, late bool) (bool, error) { effects.Store(1); return late, nil },
		"the call failed: no":                       func(*atomic.Int64, bool) (bool, error) { return false, errors.New("no") },
	} {
		var effects atomic.Int64
		late := false
		err := oncetest.Delivery[bool]{
			Call:      func(context.Context) (bool, error) { return call(&effects, late) },
			Effects:   func() int { return int(effects.Load()) },
			Meanwhile: func() { late = true },
		}.Check(t.Context())
		if want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want)
		}
	}
}
