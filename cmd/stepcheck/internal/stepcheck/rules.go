package stepcheck

import (
	"cmp"
	"fmt"
	"go/token"
	"slices"
	"strings"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
	"github.com/oncebox/oncebox/manifest"
)

// step checks a step against those before it on w. It has a way for its
// success, one for doubt, and one for each failure that it declares.
func (k *walk) step(w way, call ref, s step) []exit {
	this := made{s, call, site(call) + s.name}
	if k.first == nil {
		k.first = &this
	}
	switch {
	case k.goroutines > 0:
		k.flag(inGoroutine, this, "%s makes %s in a goroutine, so a rerun may meet its steps in another order; make it on the handler's own goroutine", k.binding, s)
	case slices.ContainsFunc(w.steps, func(m made) bool { return m.site == this.site }):
		k.flag(inLoop, this, "%s makes %s in a loop or a recursion, so its steps cannot be counted; emit an event for each item and make the step in its receiver", k.binding, s)
	default:
		// A read before the first change is not recorded, so its size is no matter.
		this.large = s.large && (s.changing || w.changes > 0)
		w.steps = append(slices.Clip(w.steps), this)
		if s.changing {
			w.changes++
		}
		k.checkCompany(w, this)
	}

	succeeded, doubted := w, w
	if s.changing && w.effect == nil {
		succeeded.effect = &this
	}
	doubted.unsure = true
	exits := []exit{{succeeded, []value{{}, {constant: outline.Nil}}}}
	for _, failure := range k.failures(call, s) {
		failure.failure, failure.origin = failure.failure+" of "+s.String(), call
		exits = append(exits, exit{w, []value{{}, failure}})
	}
	return append(exits, exit{doubted, []value{{}, {nonNil: true}}})
}

// site names the chain of calls that leads to a call, with any recursion cut out of it.
func site(call ref) string {
	var chain strings.Builder
	for call.frame != nil {
		fmt.Fprint(&chain, call.ID, " ", call.at, " ")
		outermost, _ := call.activation(call.ID)
		call = outermost.call
	}
	return chain.String()
}

// checkCompany applies the rules for several changing steps, of which this is the latest.
func (k *walk) checkCompany(w way, this made) {
	if this.changing && w.changes == maxChanging+1 {
		k.flag(tooMany, this, "%s makes more than %d changing steps on one path, and %s is the first too many; finish the rest in the receiver of an event", k.binding, maxChanging, this.step)
	}
	for _, earlier := range w.steps[:len(w.steps)-1] {
		if !earlier.changing || !this.changing {
			continue
		}
		for _, pair := range [][2]made{{earlier, this}, {this, earlier}} {
			one, other := pair[0], pair[1]
			if one.unkeyed {
				k.flag(unkeyed, one, "%s takes no key and is not safe to repeat, so it must be the only changing step of %s, which also makes %s; give it an operation of its own", one.step, k.binding, other.step)
			}
		}
	}
	if w.changes < 2 {
		return
	}
	for _, m := range w.steps {
		if m.large {
			k.flag(largeOutput, m, "%s has a large output, which %s cannot record beside its other changing steps; give it an operation of its own", m.step, k.binding)
		}
	}
}

func (k *walk) flag(rule string, m made, format string, args ...any) {
	trail := m.call.trail()
	k.report(rule, fmt.Sprint(k.handler.ID, trail[0], m.name), trail, fmt.Sprintf(format, args...))
}

func (k *walk) checkDeclared() {
	if k.first == nil {
		return
	}
	b, fix := k.binding, k.binding.noSteps
	if fix == "" {
		declared := k.declarations(b)
		if len(declared) == 0 || slices.ContainsFunc(declared, func(o *manifest.Operation) bool { return o != nil && o.Steps }) {
			return
		}
		fix = `its manifest does not declare "steps: true"; add that, with "once"`
	}
	trail := b.call.trail()
	k.report(undeclared, fmt.Sprint(k.handler.ID, trail[0], b.name), trail,
		fmt.Sprintf("%s makes %s at %s, but %s", b, k.first.step, brief(k.first.call.trail()[0]), fix))
}

// checkLateFailures makes one finding, at the first point that can end the operation for good after an effect.
func (k *walk) checkLateFailures(exits []exit) {
	if k.isDeclined(k.handler.Pos, k.handler.End) {
		return
	}
	exits = slices.DeleteFunc(exits, func(e exit) bool {
		return e.effect == nil || e.unsure || e.err().failure == "" ||
			slices.ContainsFunc(e.err().origin.trail(), func(p token.Position) bool { return k.isDeclined(p, p) })
	})
	if len(exits) == 0 {
		return
	}
	slices.SortStableFunc(exits, func(a, b exit) int { return compareTrails(a.err().origin.trail(), b.err().origin.trail()) })
	first, trail := exits[0], exits[0].err().origin.trail()
	var others []string
	for _, e := range exits {
		if at := brief(e.err().origin.trail()[0]); at != brief(trail[0]) && !slices.Contains(others, at) {
			others = append(others, at)
		}
	}
	var also string
	if others != nil {
		also = " (and at " + strings.Join(others, ", ") + ")"
	}
	k.report(lateFailure, k.handler.ID, trail, fmt.Sprintf(
		"%s can end with %s after %s took effect%s; check before the first step, record what happened and finish in a receiver, "+
			"undo it as another step and reply, or decline with %s <reason>", k.binding, first.err().failure, first.effect.step, also, directive))
}

// compareTrails orders two points of a handler as they are read, from the outermost call in.
func compareTrails(a, b []token.Position) int {
	for i := 1; i <= min(len(a), len(b)); i++ {
		if order := cmp.Compare(a[len(a)-i].Offset, b[len(b)-i].Offset); order != 0 {
			return order
		}
	}
	return 0
}
