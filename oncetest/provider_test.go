package oncetest_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/step"
)

func ExampleProvider() {
	charges := oncetest.NewProvider(func(cents int) (string, error) { return fmt.Sprint("charged ", cents), nil })
	charges.Next(oncetest.Lost)
	for range 2 {
		receipt, err := charges.Send(context.Background(), "key-1", 500)
		fmt.Printf("%q %v\n", receipt, err)
	}
	fmt.Println(charges.Effects())
	// Output:
	// "" the provider's answer was lost
	// "charged 500" <nil>
	// [500]
}

func TestAProviderOverHTTPMeansWhatTheClassifierReads(t *testing.T) {
	t.Parallel()
	fake := oncetest.NewProvider(func(cents int) (int, error) {
		if cents < 0 {
			return 0, step.Fail("negative")
		}
		return cents, nil
	})
	post := func(key, body string) error {
		request, recorder := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Idempotency-Key", key)
		fake.ServeHTTP(recorder, request)
		response := recorder.Result()
		defer response.Body.Close()
		return step.CheckResponse(response)
	}
	fake.Next(oncetest.Unavailable, oncetest.InUse, oncetest.Lost, oncetest.Fault)
	require.ErrorIs(t, post("a", "1"), step.ErrRateLimited)
	require.ErrorIs(t, post("a", "1"), step.ErrKeyInUse)
	require.EqualError(t, post("a", "1"), "HTTP 504")
	require.ErrorIs(t, post("b", "2"), step.ErrFault)
	require.ErrorIs(t, post("b", "2"), step.ErrFaultReplayed)
	require.NoError(t, post("a", "1"))
	require.ErrorIs(t, post("a", "3"), step.ErrKeyReused)
	require.ErrorIs(t, post("c", "-1"), step.Fail("negative"))
	require.Equal(t, []int{1}, fake.Effects())

	fake.Forget()
	for _, key := range []string{"a", "", ""} {
		require.NoError(t, post(key, "1"))
	}
	require.Len(t, fake.Effects(), 4)
}
