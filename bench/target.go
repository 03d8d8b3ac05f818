package main

import (
	"cmp"
	"fmt"
	"math"
	"strings"
)

type relation string

const (
	atLeast relation = "≥"
	atMost  relation = "≤"
	under   relation = "<"
)

// target bounds one of the product's median figures or, given another side, its ratio to that side's.
type target struct {
	figure   string
	relation relation
	bound    float64
	against  string
	// of names the side that is judged, if it is not the row's first.
	of string
}

// faster asks for a multiple of another side's rate.
func faster(times float64, than side) target {
	return target{figure: rate, relation: atLeast, bound: times, against: than.name}
}

// verdict is a target and what became of it.
type verdict struct {
	Target  string  `json:"target"`
	Reached float64 `json:"reached"`
	Ratio   bool    `json:"ratio"`
	Met     bool    `json:"met"`
}

// judge reports false if a side that the target needs did not run.
func (t target) judge(r row, result rowResult) (verdict, bool) {
	v := verdict{Target: fmt.Sprintf("%s %s %g", t.figure, t.relation, t.bound), Ratio: t.against != ""}
	var ran bool
	if v.Reached, ran = result.median(cmp.Or(t.of, r.sides[0].name), t.figure); !ran {
		return v, false
	}
	if v.Ratio {
		other, _ := result.median(t.against, t.figure)
		if other == 0 {
			return v, false
		}
		v.Reached /= other
		v.Target = strings.Replace(v.Target+"× "+t.against, " 1× ", " ", 1)
	} else if t.figure == commands {
		// To the precision shown, so that a heartbeat among a thousand calls is not a command more.
		v.Reached = math.Round(v.Reached*100) / 100
	}
	switch t.relation {
	case atLeast:
		v.Met = v.Reached >= t.bound
	case atMost:
		v.Met = v.Reached <= t.bound
	case under:
		v.Met = v.Reached < t.bound
	}
	return v, true
}

func (v verdict) String() string {
	reached, word := number(v.Reached), "MISSED"
	if v.Ratio {
		reached += "×"
	}
	if v.Met {
		word = "met"
	}
	return fmt.Sprintf("%s: %s (%s)", v.Target, word, reached)
}
