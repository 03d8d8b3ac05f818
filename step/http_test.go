package step_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/step"
)

func TestCheckResponse(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status       int
		header, body string
		want         error // nil stands for an unclassified error
	}{
		{402, "", `{"error": {"type": "card_error", "code": "card_declined"}}`, errDeclined},
		{400, "", `{"error": {"type": "invalid_request_error"}}`, step.Fail("invalid_request_error")},
		{404, "", `<html>`, step.Fail("http_404")},
		{422, "", `{"code": "bad_iban"}`, step.Fail("bad_iban")},
		{409, "Idempotent-Replayed: true", `{"code": "closed"}`, step.Fail("closed")},
		{400, "", `{"error": {"type": "idempotency_error"}}`, step.ErrKeyReused},
		{422, "", `{"code": "x", "title": "Idempotency-Key is already used"}`, step.ErrKeyReused},
		{422, "", ``, step.ErrKeyReused},
		{409, "", ``, step.ErrKeyInUse},
		{400, "", `{"error": {"type": "idempotency_error", "code": "idempotency_key_in_use"}}`, step.ErrKeyInUse},
		{429, "Stripe-Should-Retry: true", `{"error": {"code": "lock_timeout"}}`, step.ErrRateLimited},
		{401, "", ``, step.ErrUnavailable},
		{403, "", ``, step.ErrUnavailable},
		{500, "", ``, step.ErrFault},
		{500, "Stripe-Should-Retry: false", ``, step.ErrFaultReplayed},
		{503, "Idempotent-Replayed: true", ``, step.ErrFaultReplayed},
		{500, "Stripe-Should-Retry: true", ``, nil},
		{400, "Stripe-Should-Retry: true", ``, nil},
		{302, "", ``, nil}, {408, "", ``, nil}, {424, "", ``, nil}, {502, "", ``, nil}, {503, "", ``, nil}, {504, "", ``, nil},
	} {
		name, value, _ := strings.Cut(c.header, ": ")
		err := step.CheckResponse(&http.Response{StatusCode: c.status, Header: http.Header{name: {value}}, Body: io.NopCloser(strings.NewReader(c.body))})
		if c.want != nil {
			require.ErrorIs(t, err, c.want, c)
		} else {
			require.ErrorContains(t, err, "HTTP", c)
			require.NoError(t, errors.Unwrap(err), c)
		}
	}
	require.NoError(t, step.CheckResponse(&http.Response{StatusCode: http.StatusCreated}), "a success's body is not read")
}

func TestOnlyTheStartOfALargeErrorIsRead(t *testing.T) {
	t.Parallel()
	body := strings.NewReader(strings.Repeat("x", 1<<20))
	var failure *step.Failure
	require.ErrorAs(t, step.CheckResponse(&http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(body)}), &failure)
	require.Len(t, failure.Detail, 64<<10)
	require.Equal(t, 1<<20-64<<10, body.Len())
}
