package tracked_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

func TestACallChangesItsDocumentsOnce(t *testing.T) {
	t.Parallel()
	type Order struct {
		ID    bson.ObjectID `bson:"_id"`
		Cents int64         `bson:"cents"`
	}
	first := newShop(t, Account{ID: "a", Balance: 100}, Account{ID: "b"}, Account{ID: "voucher"})
	instances := []*shop{first, first.another()}
	// The orders are in another database, which does not exist yet.
	plainOrders := oncetest.Database(t).Collection("orders")
	orders := []*inbox.Collection[Order]{track[Order](instances[0], plainOrders), track[Order](instances[1], plainOrders)}
	var arrivals atomic.Int64
	id := chain.New()
	require.NoError(t, oncetest.Delivery[Order]{
		Call: func(context.Context) (Order, error) {
			i := arrivals.Add(1) % 2
			s := instances[i]
			return ask(s, id, func(ctx context.Context) (Order, error) {
				order := Order{Cents: 100}
				err := errors.Join(s.deposit(ctx, "a", -100), s.deposit(ctx, "b", 100), s.accounts.Delete(ctx, "voucher"), orders[i].Insert(ctx, &order))
				return order, err
			})
		},
		Effects: func() int { return count(t, plainOrders) },
	}.Check(t.Context()))
	require.Equal(t, []int64{0, 100}, []int64{first.balance("a"), first.balance("b")})
	require.Equal(t, 2, count(t, first.plain))
	require.Equal(t, 1, first.records())
}

func TestCollectionsOfOneNameInTwoDatabasesAreApart(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "a", Balance: 1000})
	plainAbroad := oncetest.Database(t).Collection(s.plain.Name())
	insert(t, plainAbroad, Account{ID: "a"})
	abroad := track[Account](s, plainAbroad)
	allSucceed(t, together(50, func(int) error {
		return s.try(func(ctx context.Context) error {
			must(abroad.Get(ctx, "a")).Balance++
			return s.deposit(ctx, "a", -1)
		})
	}))
	require.EqualValues(t, 950, s.balance("a"))
	require.EqualValues(t, 50, read[Account](t, plainAbroad, "a").Balance)
}

func TestACallThatDoesNotCommitLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "a"}, Account{ID: "b"})
	errOwn := errors.New("the callback's own error")
	for _, c := range []struct {
		end  func(context.Context) error
		want error
	}{
		{func(context.Context) error { return errRefused }, errRefused},
		{func(context.Context) error { return errOwn }, errOwn},
		{func(context.Context) error { panic("a bug") }, inbox.ErrPanic},
		{func(ctx context.Context) error { operation.Discard(ctx); return nil }, nil},
	} {
		require.ErrorIs(t, s.try(func(ctx context.Context) error {
			inside.NoError(errors.Join(s.deposit(ctx, "a", 1), s.accounts.Delete(ctx, "b"),
				s.accounts.Insert(ctx, &Account{ID: "c"}), outbox.Emit(ctx, "changed", 1)))
			return c.end(ctx)
		}), c.want)
	}
	require.Zero(t, s.records())
	require.Zero(t, count(t, s.db.Collection("orders_outbox")))
	s.commit(func(ctx context.Context) {
		inside.Equal([]*Account{{ID: "a"}, {ID: "b"}, nil}, must(s.accounts.GetMany(ctx, []string{"a", "b", "c"})))
	})
}

func TestCancelledCallsOnABusyDocumentTakeEffectOnlyIfRecorded(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "hot"})
	const calls = 300
	deposit := func(ctx context.Context, i int, then func()) error {
		return errorOf(inbox.Once(ctx, s.box, "deposit", chain.Of(strconv.Itoa(i)), func(ctx context.Context) (bool, error) {
			defer then()
			return true, s.deposit(ctx, "hot", 1)
		}))
	}
	errs := together(calls, func(i int) error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		return deposit(ctx, i, func() {
			if i%3 == 0 {
				time.AfterFunc(rand.N(20*time.Millisecond), cancel)
			}
		})
	})
	require.GreaterOrEqual(t, succeeded(t, errs, context.Canceled), 2*calls/3)
	allSucceed(t, together(calls, func(i int) error { return deposit(t.Context(), i, func() {}) }))
	require.EqualValues(t, calls, s.balance("hot"))
}

func TestARefusalIsCountedAsRefused(t *testing.T) {
	t.Parallel()
	reader := metric.NewManualReader()
	s := openShop(t, oncetest.Database(t), inbox.Config{Metrics: metric.NewMeterProvider(metric.WithReader(reader))})
	id := chain.New()
	for _, want := range []error{errRefused, errRefused, io.EOF, nil, nil} {
		_, err := ask(s, id, func(ctx context.Context) (bool, error) {
			return true, cmp.Or(s.accounts.Insert(ctx, &Account{ID: "a"}), want)
		})
		require.ErrorIs(t, err, want)
	}
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	outcomes := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "oncebox.calls" {
			for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
				outcome, _ := point.Attributes.Value("outcome")
				outcomes[outcome.AsString()] += point.Value
			}
		}
	}
	require.Equal(t, map[string]int64{"refused": 2, "failed": 1, "committed": 1, "replayed": 1}, outcomes)
}

func TestBothPackagesHaveTheSameErrors(t *testing.T) {
	require.Same(t, operation.ErrNotFound, inbox.ErrNotFound)
	require.Same(t, operation.ErrUnique, inbox.ErrUnique)
	var refusal *operation.Refusal
	require.ErrorAs(t, inbox.Refuse("SOLD_OUT"), &refusal)
	require.Equal(t, "SOLD_OUT", refusal.Code)
}
