package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// MaxApplied bounds how many schemas apply to one value through $ref, allOf and
// their kin. A few lines of references can otherwise take years to check.
const MaxApplied = 1000

// linker mirrors the validator's graph with what is worth knowing before the first call.
type linker struct {
	source  *compiler
	linked  map[*jsonschema.Schema]*Schema
	order   []*Schema
	applied map[*Schema]int
}

func link(rules *jsonschema.Schema, source *compiler) (*Schema, error) {
	l := linker{source: source, linked: map[*jsonschema.Schema]*Schema{}, applied: map[*Schema]int{}}
	root := l.one(rules)
	for _, s := range l.order {
		if err := l.gatherParts(s); err != nil {
			return nil, err
		}
	}
	for _, s := range l.order {
		s.acceptsNull = s.types&nullType != 0 && (s.rules.Bool != nil || s.rules.Validate(nil) == nil)
	}
	l.checkTagsFirst()
	return root, settleDefaults(l.order)
}

func (l *linker) one(rules *jsonschema.Schema) *Schema {
	if rules == nil {
		return nil
	}
	if s := l.linked[rules]; s != nil {
		return s
	}
	s := &Schema{rules: rules, source: l.source, types: typesOf(rules), quick: quickRulesOf(rules)}
	l.linked[rules] = s
	l.order = append(l.order, s)

	s.all = slices.Concat(l.many(rules.Ref), l.many(rules.AllOf...))
	s.branches = slices.Concat(l.many(rules.AnyOf...), l.many(rules.OneOf...), l.many(rules.Then, rules.Else, rules.RecursiveRef))
	s.probes = slices.Concat(l.many(rules.Not, rules.If), l.many(slices.Collect(maps.Values(rules.DependentSchemas))...))
	for _, dependency := range rules.Dependencies {
		if dependent, ok := dependency.(*jsonschema.Schema); ok {
			s.probes = append(s.probes, l.one(dependent))
		}
	}
	s.searches = l.many(rules.Contains, rules.UnevaluatedItems, rules.UnevaluatedProperties)
	l.one(rules.PropertyNames)

	s.properties = make(map[string]*Schema, len(rules.Properties))
	for _, name := range slices.Sorted(maps.Keys(rules.Properties)) {
		s.properties[name] = l.one(rules.Properties[name])
	}
	for name, property := range rules.PatternProperties {
		s.patterns = append(s.patterns, patternProperty{name, l.one(property)})
	}
	slices.SortFunc(s.patterns, func(a, b patternProperty) int { return strings.Compare(a.name.String(), b.name.String()) })
	s.additional = l.schemaOrBool(rules.AdditionalProperties)
	if tuple, ok := rules.Items.([]*jsonschema.Schema); ok {
		s.tuple, s.items = l.many(tuple...), l.schemaOrBool(rules.AdditionalItems)
	} else {
		s.items = l.schemaOrBool(rules.Items)
	}
	return s
}

func (l *linker) many(list ...*jsonschema.Schema) []*Schema {
	var linked []*Schema
	for _, rules := range list {
		if rules != nil {
			linked = append(linked, l.one(rules))
		}
	}
	return linked
}

func (l *linker) schemaOrBool(keyword any) *Schema {
	if allowed, ok := keyword.(bool); ok && !allowed {
		return l.one(&jsonschema.Schema{Bool: &allowed})
	}
	rules, _ := keyword.(*jsonschema.Schema)
	return l.one(rules)
}

// gatherParts also proves that following the schemas of one value ends, and soon.
func (l *linker) gatherParts(s *Schema) error {
	if count, seen := l.applied[s]; seen {
		if count == 0 {
			return fmt.Errorf("%q refers to itself without going into a property or an item", s.rules.Location)
		}
		return nil
	}
	l.applied[s] = 0
	count := 1
	for _, other := range s.alongside() {
		if err := l.gatherParts(other); err != nil {
			return err
		}
		if count += l.applied[other]; count > MaxApplied {
			return fmt.Errorf("%q applies more than %d schemas to one value; simplify it", s.rules.Location, MaxApplied)
		}
	}
	l.applied[s] = count

	s.parts = []*Schema{s}
	for _, other := range slices.Concat(s.all, l.besideNull(s.rules.AnyOf), l.besideNull(s.rules.OneOf)) {
		s.parts = append(s.parts, other.parts...)
	}
	return nil
}

// besideNull returns x of the choice "x or null", which for any other value is no choice.
func (l *linker) besideNull(choice []*jsonschema.Schema) []*Schema {
	others := slices.DeleteFunc(l.many(choice...), func(s *Schema) bool { return s.types == nullType })
	if len(others) != 1 {
		return nil
	}
	return others
}

// alongside lists the schemas that s applies to its own value.
func (s *Schema) alongside() []*Schema {
	return slices.Concat(s.all, s.branches, s.probes)
}
