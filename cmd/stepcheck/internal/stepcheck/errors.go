package stepcheck

import (
	"slices"
	"strconv"
	"strings"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// definite returns an error that no retry cures: a refusal or a step's failure, with its code if that is known.
func definite(kind, code string, origin ref) value {
	noun := "refusal"
	if kind == failureType {
		noun = "failure"
	}
	v := value{nonNil: true, kind: kind, failure: "a " + noun, origin: origin}
	if code != "" {
		v.identity, v.failure = kind+" "+code, "the "+noun+" "+strconv.Quote(code)
	}
	return v
}

// boxed returns what is known of a value in an interface, which is used at origin.
func (s *search) boxed(box, origin ref) value {
	kind := box.node().Text
	if kind != refusalType && kind != failureType {
		return value{nonNil: true}
	}
	var code string
	if literal, field := box.arg(0), []string{kind + ".Code"}; literal.node().Kind == outline.Variable {
		code = agreed(s.written(s.local(literal, field, unknown), field, false), func(code ref) string { return s.text(code) })
	}
	return definite(kind, code, origin)
}

// sentinel returns what is known of the error in a package variable, which is used at origin.
func (s *search) sentinel(name string, origin ref) value {
	if isRuntime(name[:strings.LastIndex(name, ".")]) {
		return value{nonNil: true, identity: name}
	}
	if s.budget--; s.budget < 0 {
		return value{}
	}
	return agreed(s.written(s.global(name, nil), nil, s.lent[name]), func(source ref) value {
		switch made := s.maker(source); {
		case constructors[made.id] != "":
			return definite(constructors[made.id], s.text(made.args[0]), origin)
		case made.id == "errors.New":
			return value{nonNil: true, identity: name}
		case source.node().Kind == outline.Boxed:
			return s.boxed(source, origin)
		case source.node().Kind == outline.Sentinel:
			return s.sentinel(source.node().Text, origin)
		}
		return value{nonNil: isObject(source)}
	})
}

// makeError returns the error that a call gives, if it is one of those that make or wrap errors.
func (k *walk) makeError(w way, call ref, t target) (v value, ok bool) {
	switch {
	case constructors[t.id] != "":
		return definite(constructors[t.id], k.search().text(t.args[0]), call), true
	case t.id == "errors.Join":
		return k.joined(w, t.args[0]), true
	case t.id == "fmt.Errorf" && strings.Contains(k.search().text(t.args[0]), "%w"):
		v = k.joined(w, t.args[1])
	case t.id != "fmt.Errorf" && t.id != "errors.New":
		return v, false
	}
	v.constant, v.nonNil = "", true
	return v, true
}

// joined returns the first failure in a list of errors, or else whether all are nil.
func (k *walk) joined(w way, list ref) value {
	all := value{constant: outline.Nil}
	for _, element := range k.search().elements(list) {
		switch v := k.evaluate(w, element); {
		case v.failure != "":
			return v
		case v.constant != outline.Nil:
			all = value{nonNil: all.nonNil || v.nonNil}
		}
	}
	return all
}

// telling reports whether r tells, on w, if something succeeded: it is a failure, or has turned out nil.
// Where such a value is lost sight of, what the code does next may depend on it in ways unseen.
func (k *walk) telling(w way, r ref) bool {
	v := k.evaluate(w, r)
	return v.failure != "" || v.constant == outline.Nil && r.node().Kind != outline.Constant
}

// ask returns the answers of a predicate that cannot be followed, such as
// errors.As. One that is asked about an error may tell success from failure, so
// an answer that could be impossible leaves its way unsure.
func (k *walk) ask(w way, call ref, t target) []exit {
	at := slices.IndexFunc(t.args, func(arg ref) bool { return k.telling(w, arg) })
	if at < 0 {
		return []exit{{way: w}}
	}
	subject := k.evaluate(w, t.args[at])
	w = w.examined(subject)
	unsure := w
	unsure.unsure = true
	heeded := slices.ContainsFunc(call.Nodes, func(n outline.Node) bool { return slices.Contains(n.Args, call.at+call.node().Index) })
	if t.id == "errors.As" && !heeded || t.id != outline.TypeAssertion && !strings.HasPrefix(t.id, "errors.") {
		return []exit{{way: unsure}}
	}
	answer := func(w way, found bool) exit {
		if call.node().Index == 1 {
			return exit{w, []value{boolean(found)}}
		}
		if found {
			return exit{w, []value{{nonNil: true}, boolean(true)}}
		}
		return exit{w, []value{{constant: outline.Nil}, boolean(false)}}
	}
	if subject.failure == "" {
		return []exit{answer(w, false)}
	}
	return []exit{answer(w, true), answer(unsure, false)}
}
