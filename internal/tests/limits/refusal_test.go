package limits_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/rabbit"
	"github.com/oncebox/oncebox/step"
)

// refusal is an input just past a limit. The error wraps is, unless that is nil, and holds says.
type refusal struct {
	name string
	try  func() error
	is   error
	says string
}

func (r refusal) check(t testing.TB) {
	err := r.try()
	require.ErrorContains(t, err, r.says, r.name)
	if r.is != nil {
		require.ErrorIs(t, err, r.is, r.name)
	}
}

func refusals(p *pots) []refusal {
	parse := func(text string) func() error {
		return func() error { _, err := manifest.Parse([]byte(text)); return err }
	}
	once := func(call inbox.Call) func() error {
		return func() error {
			_, err := inbox.Do(p.Context(), p.box, call, func(context.Context) (int, error) { return 0, nil })
			return err
		}
	}
	store := func(value any) func() error {
		return func() error { return do(p, p.change, func(pot object) { pot["value"] = value }) }
	}
	consume := func(config rabbit.ConsumerConfig) func() error {
		set := eventtest.NewJournal(oncetest.Database(p), "journal", operation.Config{}, nil).Set
		// The constructor connects to nothing.
		return func() error { _, err := rabbit.NewConsumer("amqp://127.0.0.1", set, config); return err }
	}
	const input = "name: pots\noperations:\n  o:\n    input: "
	key, document, event, answer := text(1025), text(15<<20), text(outbox.MaxPayload-2), text(step.MaxAnswer-100)
	return []refusal{
		{"identity", once(inbox.Call{Operation: "o", ID: chain.ID(key)}), inbox.ErrInvalid, "the identity takes 1025 bytes"},
		{"name", once(inbox.Call{Operation: key, ID: "id"}), inbox.ErrInvalid, "name takes 1025 bytes"},
		{"digest", once(inbox.Call{Operation: "o", ID: "id", Digest: key}), inbox.ErrInvalid, "digest takes 1025 bytes"},
		{"entries", p.overEntries(operation.MaxEntries+1, nil), inbox.ErrInvalid, "at most 10000 entries"},
		{"entity", store(document), inbox.ErrTooLarge, "bytes"},
		{"reply", func() error { return p.once(chain.New(), document) }, inbox.ErrTooLarge, "bytes"},
		{"writes", p.overEntries(1, emitting(8, event)), inbox.ErrTooLarge, "bytes"},
		{"entity-depth", store(nested(91)), nil, "90"},
		{"reply-depth", func() error { return p.once(chain.New(), nested(91)) }, nil, "90"},
		{"event", func() error { return p.effect(emitting(1, event+"x")) }, inbox.ErrTooLarge, "the payload"},
		{"body", p.post(text(4<<20+1), 200), nil, "status 413"},
		{"body-depth", p.post(wrapped(101, "[", "1", "]"), 200), nil, "deeper than 100"},
		{"body-of-brackets", p.post(wrapped(2<<20, "[", "", "]"), 200), nil, "status 400"},
		{"exponent", p.post("1e401", 200), nil, "over 400"},
		{"digits", p.post(wrapped(401, "1", "", ""), 200), nil, "over 400"},
		{"manifest", parse("name: pots\n#" + text(manifest.MaxFileSize)), nil, "larger than 1 MiB"},
		{"component-name", parse("name: " + text(65)), nil, "up to 64"},
		{"applied", parse(input + "{allOf: [" + joined(1000, "{minimum: %d}", ", ") + "]}"), nil, "more than 1000 schemas"},
		{"exchange", consume(rabbit.ConsumerConfig{Exchange: text(256)}), nil, "exchange's name is over 255"},
		{"queue", consume(rabbit.ConsumerConfig{Queue: text(251)}), nil, "queue's name is over 250"},
		{"step-input", func() error { return p.steps(text(step.MaxInput), 1, 0, 1, 1) }, inbox.ErrTooLarge, "the input"},
		{"step-fields", func() error { return p.steps("", 1, 0, fields(3000), 1) }, step.ErrMisuse, "top-level fields"},
		{"run", func() error { return p.steps(text(step.MaxInput-100), 1, 10, 1, answer) }, step.ErrParked, "the run's input and answers"},
	}
}

func TestInputPastALimitIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	p := start(t)
	for _, r := range refusals(p) {
		r.check(t)
	}
	require.NoError(t, do(p, p.change, func(pot object) { require.EqualValues(t, 0, pot["VERSION"]) }))
}

func BenchmarkRefusal(b *testing.B) {
	for _, r := range refusals(start(b)) {
		b.Run(r.name, func(b *testing.B) {
			for b.Loop() {
				r.check(b)
			}
		})
	}
}

func TestAClientHoldsNoReplyPastItsLimit(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, gateway.MaxHeld+1))
	}))
	defer server.Close()
	client, err := gateway.NewClient[int, string](gateway.Remote{Name: "tea.pots.echo", URL: server.URL})
	require.NoError(t, err)
	_, err = client.Call(t.Context(), operation.Request{ID: chain.New()}, 1)
	require.ErrorIs(t, err, inbox.ErrTooLarge)
}
