package gateway

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/call"
)

// Middleware makes `once` routes of existing handlers. What a handler changes
// with the request's context, in tracked documents or through the box's client, commits
// together with its response, and only then is the response sent. A status of 400 or more rolls
// back and is not remembered. GET, HEAD, OPTIONS and TRACE pass straight through.
//
// A handler is run again if its transaction fails, so keep other effects out of it.
func Middleware(box *inbox.Box, config Config) (func(http.Handler) http.Handler, error) {
	if box == nil {
		return nil, errors.New("gateway: the box is nil")
	}
	if config.Entry != nil || config.Select != nil || config.Status != 0 {
		return nil, errors.New("gateway: Entry, Select and Status are for operations, not for Middleware")
	}
	config, err := config.settled(true)
	if err != nil {
		return nil, fmt.Errorf("gateway: %w", err)
	}
	return func(next http.Handler) http.Handler { return &guarded{Config: config, box: box, next: next} }, nil
}

type guarded struct {
	Config
	box  *inbox.Box
	next http.Handler
	// tracksOnly means that the latest run used tracked documents and not the driver. The next
	// probably will too, and a claim would cost it the transaction that such runs do without.
	tracksOnly atomic.Bool
	// rerunWon is when a request last succeeded after failing a write.
	rerunWon atomic.Pointer[time.Time]
}

func (g *guarded) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if isSafe(r.Method) {
		g.next.ServeHTTP(w, r)
		return
	}
	a, err := g.admit(w, r, true)
	if err == nil {
		err = (&exchange{guarded: g, arrival: a, w: w}).serve()
	}
	if errors.Is(err, http.ErrAbortHandler) {
		panic(http.ErrAbortHandler)
	}
	if err != nil {
		g.fail(w, r, problemOf(err, r, true), err)
	}
}

// exchange is one arrival at a guarded handler.
type exchange struct {
	*guarded
	arrival
	w http.ResponseWriter

	// last is the recorder of the latest run.
	last   *recorder
	broken suspicion
}

func (e *exchange) serve() error {
	named := inbox.Call{Operation: e.Name, ID: e.id}
	if e.CompareInput {
		named.Digest = digest(e.URL.RawQuery, e.body)
	}
	reply, err := inbox.Do(e.Context(), e.box, named, e.run)
	switch {
	case errors.Is(err, call.ErrDeclined):
		e.last.write(e.w, e.last.unstored)
	case err != nil:
		return err
	case reply.Replayed:
		return reply.Output.replay(e.w, string(e.id))
	default:
		e.noteSuccess()
		reply.Output.write(e.w, e.last.unstored)
	}
	return nil
}

func (e *exchange) run(ctx context.Context) (_ response, err error) {
	run, err := call.RunOf(ctx)
	if err == nil && !e.tracksOnly.Load() {
		e.broken.clock, err = run.Claim(ctx)
	}
	if err != nil {
		return response{}, err
	}
	r := e.Clone(ctx)
	r.Body = io.NopCloser(bytes.NewReader(e.body))
	e.last = newRecorder(e.w.Header())
	defer func() {
		// net/http removes the uploads only of the request that it made.
		if r.MultipartForm != nil && e.MultipartForm == nil {
			_ = r.MultipartForm.RemoveAll()
		}
		if cause := recover(); cause == any(http.ErrAbortHandler) {
			err = http.ErrAbortHandler
		} else if cause != nil {
			panic(cause)
		}
	}()
	e.next.ServeHTTP(e.last, r)
	e.last.WriteHeader(http.StatusOK)
	if run.UsedDriver() || run.UsedDocuments() {
		e.tracksOnly.Store(!run.UsedDriver())
	}
	switch {
	case e.last.overflow != nil:
		return response{}, e.last.overflow
	case e.last.Status >= http.StatusBadRequest:
		return response{}, e.judge(ctx, run)
	}
	return e.last.response, nil
}

// digest stands for an input. In JSON, spacing and the order of members play no part.
func digest(query string, body []byte) string {
	if json.Valid(body) {
		var value any
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		if decoder.Decode(&value) == nil {
			body, _ = json.Marshal(value) // what was decoded encodes
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256(append([]byte(query+"\n"), body...)))
}
