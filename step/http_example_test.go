package step_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/oncebox/oncebox/step"
)

func ExampleCheckResponse() {
	check := func(status int, body string) error {
		return step.CheckResponse(&http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))})
	}
	fmt.Println(check(200, `{"id": "ch_1"}`))
	fmt.Println(check(402, `{"error": {"code": "card_declined"}}`))
	fmt.Println(errors.Is(check(429, ""), step.ErrRateLimited))
	fmt.Println(check(504, "")) // no verdict, so the step is in doubt
	// Output:
	// <nil>
	// the provider refused: card_declined
	// true
	// HTTP 504
}
