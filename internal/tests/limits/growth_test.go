package limits_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

// grows times what prepare returns at n and at ten times n, and reports the ratio with the second.
func grows(b *testing.B, name string, n int, prepare func(p *pots, n int) func() error) {
	var small float64
	for _, size := range []int{n, 10 * n} {
		b.Run(fmt.Sprintf("%s=%d", name, size), func(b *testing.B) {
			work := prepare(start(b), size)
			require.NoError(b, work())
			for b.Loop() {
				require.NoError(b, work())
			}
			if each := b.Elapsed().Seconds() / float64(b.N); size == n {
				small = each
			} else if small > 0 {
				b.ReportMetric(each/small, "times")
			}
		})
	}
}

func BenchmarkManifest(b *testing.B) {
	const operations, input = "name: pots\noperations:\n", "name: pots\noperations:\n  o:\n    input:\n"
	parses := func(name string, n int, write func(n int) string) {
		grows(b, name, n, func(_ *pots, n int) func() error {
			data := []byte(write(n))
			return func() error { _, err := manifest.Parse(data); return err }
		})
	}
	parses("bytes", 100_000, func(n int) string { return operations + "  o:\n    description: " + text(n) })
	parses("operations", 500, func(n int) string {
		return operations + joined(n, "  o%d: {once: true, input: {type: object, properties: {a: {type: integer}}}}", "\n")
	})
	parses("aliases", 500, func(n int) string {
		return operations + "  o: &o {once: true, errors: [A, B]}\n" + joined(n, "  o%d: {<<: *o}", "\n")
	})
	parses("forwards", 3, func(n int) string {
		return operations + joined(n, "  o%d: {forward: o%d}", "\n") + fmt.Sprintf("\n  o%d: {once: true}", n)
	})
	parses("receivers", 2000, func(n int) string { return "name: pots\nreceivers:\n" + joined(n, "  a.b.e%[1]d: o%[1]d", "\n") })
	parses("errors", 5000, func(n int) string { return operations + "  o: {errors: [" + joined(n, "E%d", ", ") + "]}" })
	parses("depth", 4, func(n int) string { return input + "      " + wrapped(n, "{properties: {a: ", "{}", "}}") })
	parses("enum", 5000, func(n int) string { return input + "      enum: [" + joined(n, "v%d", ", ") + "]" })
	parses("properties", 490, func(n int) string {
		return "name: pots\nentity:\n  required: [" + joined(n, "p%d", ", ") + "]\n  properties:\n" + joined(n, "    p%d: {type: integer}", "\n")
	})
	parses("allOf", 99, func(n int) string { return input + "      allOf: [" + joined(n, "{minimum: %d}", ", ") + "]" })
}

func BenchmarkValues(b *testing.B) {
	replies := func(name string, n int, reply func(n int) any) {
		grows(b, "reply/"+name, n, func(p *pots, n int) func() error {
			value := reply(n)
			return func() error { return p.once(chain.New(), value) }
		})
	}
	replies("bytes", 1_400_000, func(n int) any { return text(n) })
	replies("fields", 20_000, func(n int) any { return fields(n) })
	replies("depth", 8, nested)

	// Each call changes what it is given, so that it writes.
	changes := func(name string, n int, first func(n int) object, change func(pot object, stamp string)) {
		grows(b, "entity/"+name, n, func(p *pots, n int) func() error {
			require.NoError(p, do(p, p.change, func(pot object) { maps.Copy(pot, first(n)) }))
			return func() error { return do(p, p.change, func(pot object) { change(pot, string(chain.New())) }) }
		})
	}
	changes("bytes", 1_400_000, func(n int) object { return object{"text": text(n)} }, func(pot object, stamp string) {
		pot["text"] = stamp + pot["text"].(string)[len(stamp):]
	})
	changes("fields", 10_000, fields, func(pot object, stamp string) { pot["f0"] = stamp })
	for _, n := range []int{99, 10_000} { // a write names up to a thousand fields, and past that replaces the entity
		changes("changed-fields", n, fields, func(pot object, stamp string) {
			for name := range pot {
				if name[0] == 'f' {
					pot[name] = stamp
				}
			}
		})
	}
	changes("depth", 8, func(n int) object { return object{"inner": nested(n)} }, func(level object, stamp string) {
		for level["inner"] != nil {
			level = level["inner"].(object)
		}
		level["f0"] = stamp
	})

	for _, key := range []string{"id", "note", "unknown"} {
		grows(b, "entity/list-by-"+key, 5000, func(p *pots, n int) func() error {
			lines := list(n, func(i int) any { return object{key: strconv.Itoa(i), "cents": i, "theirs": i} })
			require.NoError(p, do(p, p.change, func(pot object) { pot["lines"] = lines }))
			return func() error {
				return do(p, p.edit, func(pot *Pot) {
					slices.Reverse(pot.Lines)
					for i := 0; i < n; i += 2 {
						pot.Lines[i].Cents++
					}
					pot.Lines[0].Cents += n
				})
			}
		})
	}
	grows(b, "input/list", 10_000, func(p *pots, n int) func() error {
		var in any = object{"lines": list(n, func(i int) any { return object{"cents": i} })}
		return func() error { return do(p, p.echo, in) }
	})
}

func BenchmarkCalls(b *testing.B) {
	grows(b, "entries", 1000, func(p *pots, n int) func() error { return p.overEntries(n, times(0, nil)) })
	grows(b, "children", 50, func(p *pots, n int) func() error {
		return func() error {
			return p.effect(times(n, func(ctx context.Context, i int) error {
				_, err := p.echo.Call(ctx, operation.Request{Entry: "pot"}, i)
				return err
			}))
		}
	})
	grows(b, "hops", 3, func(p *pots, n int) func() error {
		var from func(hop int) script
		from = func(hop int) script {
			return times(min(1, n-hop), func(ctx context.Context, _ int) error {
				_, err := p.run.Call(ctx, operation.Request{}, from(hop+1))
				return err
			})
		}
		return func() error { return p.effect(from(0)) }
	})
	for name, entry := range map[string]func(int) string{"at-once": strconv.Itoa, "at-once-on-one-entry": func(int) string { return "pot" }} {
		grows(b, name, 4000, func(p *pots, n int) func() error {
			return func() error {
				var calls errgroup.Group
				for i := range n {
					calls.Go(func() error {
						_, err := p.echo.Call(p.Context(), operation.Request{ID: chain.New(), Entry: entry(i)}, i)
						return err
					})
				}
				return calls.Wait()
			}
		})
	}
}

func (p *pots) overEntries(n int, run script) func() error {
	request := operation.Request{Entries: list(n, strconv.Itoa)}
	return func() error { _, err := p.changeAll.Call(p.Context(), request, run); return err }
}

func emitting(n int, payload any) script {
	return times(n, func(ctx context.Context, _ int) error { return outbox.Emit(ctx, "poured", payload) })
}

func BenchmarkEvents(b *testing.B) {
	grows(b, "bytes", 800_000, func(p *pots, n int) func() error {
		run := emitting(1, text(n))
		return func() error { return p.effect(run) }
	})
	grows(b, "of-a-call", 2000, func(p *pots, n int) func() error { return func() error { return p.effect(emitting(n, 1)) } })
	grows(b, "one-for-each-entry", 1000, func(p *pots, n int) func() error {
		return p.overEntries(n, times(n, func(ctx context.Context, i int) error { return outbox.EmitFor(ctx, strconv.Itoa(i), "poured", i) }))
	})
	grows(b, "emitted-and-relayed", 2000, func(p *pots, n int) func() error {
		relay := eventtest.NewRelay(p, p.Component, outbox.PublisherFunc(func(context.Context, outbox.Event) error { return nil }), outbox.Config{})
		return func() error {
			require.NoError(p, p.effect(emitting(n, 1)))
			published, err := relay.Pass(p.Context())
			require.Equal(p, n, published)
			return err
		}
	})
}

func BenchmarkSteps(b *testing.B) {
	grows(b, "steps", 4, func(p *pots, n int) func() error {
		return func() error { return p.steps("", max(1, n/5), n-max(1, n/5), 1, 1) }
	})
	grows(b, "input-bytes", 400_000, func(p *pots, n int) func() error { return func() error { return p.steps(text(n), 1, 0, 1, 1) } })
	grows(b, "answer-bytes", 100_000, func(p *pots, n int) func() error { return func() error { return p.steps("", 8, 0, 1, text(n)) } })
	grows(b, "request-fields", 140, func(p *pots, n int) func() error { return func() error { return p.steps("", 1, 0, fields(n), 1) } })
}

func BenchmarkHTTP(b *testing.B) {
	posts := func(name string, n, status int, body func(n int) string) {
		grows(b, "body/"+name, n, func(p *pots, n int) func() error { return p.post(body(n), status) })
	}
	posts("bytes", 400_000, 200, func(n int) string { return `{"text":"` + text(n) + `"}` })
	posts("fields", 20_000, 200, func(n int) string { return "{" + joined(n, `"f%d":1`, ",") + "}" })
	posts("list", 10_000, 200, func(n int) string { return `{"lines":[` + joined(n, `{"cents":%d}`, ",") + "]}" })
	posts("invalid-list", 10_000, 400, func(n int) string { return `{"lines":[` + joined(n, `{"cents":"%d"}`, ",") + "]}" })
	posts("unique-items", 10_000, 200, func(n int) string { return `{"distinct":[` + joined(n, `{"a":%d}`, ",") + "]}" })
	posts("depth", 8, 200, func(n int) string { return wrapped(n, "{"+joined(100, `"f%d":1`, ",")+`,"inner":`, "1", "}") })
	posts("recursive-choice", 4, 200, func(n int) string { return `{"rule":` + wrapped(n, `{"op":"any","of":[`, "1", "]}") + "}" })

	grows(b, "middleware/bytes", 400_000, func(p *pots, n int) func() error {
		response := []byte(text(2 * n))
		return p.guard(`"`+text(n)+`"`, nil, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(response) }, 200)
	})
	grows(b, "middleware/headers", 2000, func(p *pots, n int) func() error {
		header := http.Header{}
		for i := range n {
			header.Set("X-"+strconv.Itoa(i), "value")
		}
		return p.guard("", header, func(w http.ResponseWriter, r *http.Request) { maps.Copy(w.Header(), r.Header) }, 200)
	})
}
