package stepcheck

import (
	"slices"
	"strconv"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// step is what is known of a step. A flag is set only if the source proves it.
type step struct {
	name                     string
	changing, unkeyed, large bool
	// send is the function that makes the call, or zero.
	send ref
}

func (s step) String() string {
	if s.name == "" {
		return "a step"
	}
	return "step " + strconv.Quote(s.name)
}

// step returns what holds for every step that r may be.
func (s *search) step(r ref) step {
	origins := s.objects(r)
	declaration := func(origin ref) (declared step) {
		made := s.maker(origin)
		if made.id != stepNew {
			return declared
		}
		always := func(field string, set bool) bool {
			return agreed(s.origins(made.args[1], providerType+"."+field), func(origin ref) bool {
				return origin.node().Kind == outline.Constant && isZero(origin.node().Text) != set
			})
		}
		unset := func(field string) bool { return always(field, false) }
		return step{
			name: s.text(made.args[0]), send: made.args[2], changing: unset("ReadOnly"),
			unkeyed: unset("ReadOnly") && unset("Repeatable") && unset("Window"), large: always("LargeOutput", true),
		}
	}
	var all step
	for i, origin := range origins {
		if one := declaration(origin); i == 0 {
			all = one
		} else {
			all = step{changing: all.changing && one.changing, unkeyed: all.unkeyed && one.unkeyed, large: all.large && one.large}
		}
	}
	return all
}

// failures returns the failures that a step's function can return, which are the ones that the step declares.
func (k *walk) failures(call ref, s step) []value {
	found, ok := k.declared[s.send]
	if ok || s.send.frame == nil {
		return found
	}
	if send := k.enterCallback(call, s.send); send != nil {
		inner := k.newWalk(k.binding, send)
		inner.sending = true
		for _, e := range inner.function(send, way{}) {
			err := e.err()
			if err.origin = (ref{}); err.kind == failureType && !slices.Contains(found, err) {
				found = append(found, err)
			}
		}
	}
	k.declared[s.send] = found
	return found
}
