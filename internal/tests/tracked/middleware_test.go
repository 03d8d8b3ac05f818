package tracked_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
)

// seller serves requests that take one cent from the account "hot", and open the account that their path names.
func seller(t *testing.T, s *shop) func(key, account string) *httptest.ResponseRecorder {
	once, err := gateway.Middleware(s.box, gateway.Config{Anonymous: true})
	require.NoError(t, err)
	handler := once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hot, err := s.accounts.Get(r.Context(), "hot")
		if err == nil {
			hot.Balance--
			err = s.accounts.Insert(r.Context(), &Account{ID: r.URL.Path[1:], Balance: 1})
		}
		switch {
		case errors.Is(err, inbox.ErrUnique):
			http.Error(w, "taken", http.StatusConflict)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		case hot.Balance < 0:
			http.Error(w, "sold out", http.StatusGone)
		default:
			w.Header().Add("Left", fmt.Sprint(hot.Balance))
			fmt.Fprint(w, hot.Balance)
		}
	}))
	return func(key, account string) *httptest.ResponseRecorder {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		request, response := httptest.NewRequestWithContext(ctx, http.MethodPost, "/"+account, nil), httptest.NewRecorder()
		request.Header.Set(gateway.KeyHeader, key)
		handler.ServeHTTP(response, request)
		return response
	}
}

func TestTheMiddlewareSellsEachSeatOnce(t *testing.T) {
	t.Parallel()
	const seats, buyers, copies = 40, 60, 3
	s := newShop(t, Account{ID: "hot", Balance: seats})
	instances := []func(key, account string) *httptest.ResponseRecorder{seller(t, s), seller(t, s.another())}
	responses := make([]*httptest.ResponseRecorder, buyers*copies)
	together(len(responses), func(i int) error {
		buyer := fmt.Sprint("buyer", i/copies)
		responses[i] = instances[i%2](buyer, buyer)
		return nil
	})
	sold := map[string]bool{}
	for twins := range slices.Chunk(responses, copies) {
		first := twins[0]
		for _, twin := range twins {
			require.Equal(t, first.Code, twin.Code, twin.Body.String())
			require.Equal(t, first.Body.String(), twin.Body.String())
		}
		if first.Code != http.StatusGone {
			require.Equal(t, http.StatusOK, first.Code, first.Body.String())
			require.Equal(t, []string{first.Body.String()}, first.Header().Values("Left"))
			sold[first.Body.String()] = true
		}
	}
	require.Len(t, sold, seats)
	require.Zero(t, s.balance("hot"))
	require.Equal(t, 1+seats, count(t, s.plain))
	require.Equal(t, seats, s.records())
}

func TestRequestsThatOnlyTrackShareTransactions(t *testing.T) {
	t.Parallel()
	const requests = 200
	var commands wire.Counter
	s := openShop(t, oncetest.Connect(t, oncetest.Database(t), options.Client().SetMonitor(commands.Monitor())), inbox.Config{})
	insert(t, s.plain, Account{ID: "hot", Balance: requests})
	sell := seller(t, s)
	allSucceed(t, together(requests, func(i int) error {
		if response := sell("key", fmt.Sprint("buyer", i)); response.Code != http.StatusOK {
			return errors.New(response.Body.String())
		}
		return nil
	}))
	require.Zero(t, s.balance("hot"))
	require.Less(t, commands.Counts()["commitTransaction"], requests/2)
}

func TestAClashBehindTheMiddlewareIsAConflictAndWritesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "hot", Balance: 5}, Account{ID: "taken"})
	response := seller(t, s)("key", "taken")
	require.Equal(t, http.StatusConflict, response.Code, response.Body.String())
	require.EqualValues(t, 5, s.balance("hot"))
	require.Zero(t, s.records())
}

// The clash shows only when the changes are written, after the handler has answered 200.
func TestAResponseIsNotSentIfItsChangesBreakAUniqueIndex(t *testing.T) {
	t.Parallel()
	s := constrainedShop(t, Account{ID: "a", Owner: "ann"}, Account{ID: "b"})
	once, err := gateway.Middleware(s.box, gateway.Config{Anonymous: true})
	require.NoError(t, err)
	request, response := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
	request.Header.Set(gateway.KeyHeader, "key")
	once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		must(s.accounts.Get(r.Context(), "b")).Owner = "ann"
		fmt.Fprint(w, "renamed")
	})).ServeHTTP(response, request)
	require.Equal(t, http.StatusConflict, response.Code)
	require.NotContains(t, response.Body.String(), "renamed")
	require.Zero(t, s.records())
}
