package stepcheck

import (
	"slices"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

func (k *walk) target(call ref) target {
	t, ok := k.targets[call]
	if !ok {
		t = k.search().called(call)
		k.targets[call] = t
	}
	return t
}

// call returns the ways that come out of a call, with its results set.
func (k *walk) call(w way, call ref) (after []way) {
	for _, e := range k.invoke(w, call, k.target(call)) {
		for i, result := range e.results[:min(len(e.results), call.node().Index)] {
			e.way = e.with(ref{call.frame, call.at + 1 + i}, result)
		}
		after = append(after, e.way)
	}
	return after
}

func (k *walk) invoke(w way, call ref, t target) []exit {
	if err, ok := k.makeError(w, call, t); ok {
		return []exit{{w, []value{err}}}
	}
	switch t.id {
	case stepDo:
		if !k.sending {
			return k.step(w, call, k.search().step(t.args[0]))
		}
	case checkResponse:
		return []exit{{w, []value{{constant: outline.Nil}}}, {w, []value{definite(failureType, "", call)}}, {w, []value{{nonNil: true}}}}
	case operationCall, operationDo:
		return k.callOperation(w, call, t.args[0])
	case "errors.Is":
		if answer := equal(k.evaluate(w, t.args[0]), k.evaluate(w, t.args[1])); answer.constant != "" {
			return []exit{{w, []value{answer}}}
		}
	case "sync.WaitGroup.Go", errgroup + ".Go", errgroup + ".TryGo", "time.AfterFunc", "context.AfterFunc":
		return []exit{{way: k.spawn(w, call, k.search().function(t.args[1], nil))}}
	}
	if slices.Contains(halts, t.id) {
		return nil
	}
	// Entering a function twice shows all that its recursion can repeat.
	if _, active := call.activation(t.id); active < 2 && k.worthEntering(w, t) {
		if callee := k.enter(call, t); callee != nil {
			return k.function(callee, w)
		}
	}
	// What cannot be followed may call a closure, and so write the variables that it captures.
	if t.id == "" || slices.ContainsFunc(t.args, func(arg ref) bool { return arg.node().Kind == outline.Closure }) {
		w = w.without(isExposed)
	}
	if call.node().Predicate {
		return k.ask(w, call, t)
	}
	if call.node().Fallible && slices.ContainsFunc(t.args, func(arg ref) bool { return k.telling(w, arg) }) {
		w.unsure = true
	}
	return []exit{{way: w}}
}

func isExposed(r ref) bool { return r.node().Exposed }

// spawn looks for steps in a goroutine, and returns the way that goes on beside it.
func (k *walk) spawn(w way, call ref, t target) way {
	w = w.without(isExposed)
	k.goroutines++
	k.invoke(w, call, t)
	k.goroutines--
	return w
}

// callOperation has a way for each refusal that the called operation declares.
// Its steps are in a record of their own, so they do not count here.
func (k *walk) callOperation(w way, call, operation ref) []exit {
	exits := []exit{{way: w}}
	s := k.search()
	if origins := s.objects(operation); len(origins) == 1 && origins[0].node().Kind == outline.Result {
		if b := k.bindingOf(origins[0].arg(0), s.maker(origins[0])); b != nil {
			for _, code := range k.refusals(b) {
				v := definite(refusalType, code, call)
				v.failure += " of " + b.String()
				exits = append(exits, exit{w, []value{{}, v}})
			}
		}
	}
	return exits
}
