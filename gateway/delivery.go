package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/lineage"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
)

// delivery is the tries of one request.
type delivery struct {
	Transport
	request *http.Request
	// whole makes reading the response's body part of each try.
	whole bool
	// doubt is set once a try may have changed something without saying so.
	doubt bool
}

func (d *delivery) deliver() (*http.Response, error) {
	ctx := d.request.Context()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	carry(ctx, d.request.Header)
	if !isSafe(d.request.Method) {
		lineage.Acting(ctx)
	}
	end := time.Now().Add(cmp.Or(d.RetryFor, defaultRetryFor))
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(end) {
		end = deadline
	}
	for tries, pause := 1, firstPause; ; tries, pause = tries+1, min(2*pause, longestPause) {
		response, err := d.try()
		d.doubt = d.doubt || !isSafe(d.request.Method) && leavesDoubt(response, err)
		asked, worthIt := retryAfter(response, err)
		wait := asked + pause/2 + rand.N(pause/2)
		if !worthIt || tries >= cmp.Or(d.MaxTries, defaultMaxTries) || wait > time.Until(end) {
			return response, d.failure(err)
		}
		if response != nil {
			_ = response.Body.Close()
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, d.failure(ctx.Err())
		}
	}
}

func (d *delivery) try() (response *http.Response, err error) {
	ctx, cancel := context.WithCancelCause(d.request.Context())
	timer := time.AfterFunc(cmp.Or(d.TryTimeout, defaultTryTimeout), func() { cancel(context.DeadlineExceeded) })
	defer func() {
		if timer.Stop(); err != nil || d.whole {
			cancel(nil)
		}
	}()
	r := d.request.Clone(ctx)
	if r.GetBody != nil {
		if r.Body, err = r.GetBody(); err != nil {
			return nil, err
		}
		r.GetBody = nil // or net/http would resend it without our knowing
	}
	if d.doubt {
		r.Header.Set(doubtHeader, "true")
	}
	if response, err = cmp.Or(d.Base, http.DefaultTransport).RoundTrip(r); err != nil {
		return nil, err
	}
	if !d.whole {
		response.Body = &cancelingBody{response.Body, cancel}
		return response, nil
	}
	defer response.Body.Close()
	body, err := readHeld(response.Body)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

type cancelingBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b *cancelingBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

func leavesDoubt(response *http.Response, err error) bool {
	if err != nil {
		failed, ok := errors.AsType[*net.OpError](err)
		return (!ok || failed.Op != "dial") && !untrusted(err)
	}
	// With no reason it may be a proxy's answer, about a server that went on working.
	reason := response.Header.Get(reasonHeader)
	return response.StatusCode >= http.StatusInternalServerError && (reason == "" || isDoubt(reason))
}

func untrusted(err error) bool {
	_, is := errors.AsType[*tls.CertificateVerificationError](err)
	return is
}

// retryAfter reports whether another try may end differently, and how long the server asked us to wait.
func retryAfter(response *http.Response, err error) (asked time.Duration, worthIt bool) {
	if err != nil {
		return 0, !untrusted(err) && !errors.Is(err, inbox.ErrTooLarge)
	}
	text := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		asked = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(text); err == nil {
		asked = min(max(time.Until(at), 0), 1<<62)
	}
	switch response.StatusCode {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return asked, true
	}
	return asked, response.StatusCode == http.StatusConflict && text != ""
}

// failure says what is known of a request that ended with cause.
func (d *delivery) failure(cause error) error {
	switch {
	case cause == nil:
		return nil
	case d.doubt:
		return &undelivered{"the request may or may not have taken effect", inbox.ErrOutcomeUnknown, cause}
	case d.request.Context().Err() != nil || errors.Is(cause, inbox.ErrTooLarge):
		return cause
	}
	return &undelivered{"the service is unavailable and nothing was changed", inbox.ErrUnavailable, cause}
}

// undelivered matches a sentinel without taking its text, which speaks of MongoDB.
type undelivered struct {
	text        string
	kind, cause error
}

func (u *undelivered) Error() string   { return u.text + ": " + u.cause.Error() }
func (u *undelivered) Unwrap() []error { return []error{u.kind, u.cause} }
