package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// maxFailures bounds the work of describing a value that is wrong all over.
const maxFailures = 1000

// failure is one of the validator's findings. Its own messages quote the value, so these are written anew.
type failure struct {
	location []string
	rule     string
	detail   string // may quote the value, so it is shown only when the value is a schema
}

// failuresOf flattens the validator's tree of errors. With partial, members missing at the top do not count.
func failuresOf(err error, partial bool) []failure {
	root, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return nil
	}
	failures := appendFailures(nil, root, partial)
	slices.SortStableFunc(failures, func(a, b failure) int {
		return slices.CompareFunc(a.location, b.location, func(x, y string) int {
			if strings.Trim(x+y, "0123456789") == "" {
				return cmp.Or(len(x)-len(y), strings.Compare(x, y))
			}
			return strings.Compare(x, y)
		})
	})
	return failures
}

func appendFailures(failures []failure, err *jsonschema.ValidationError, partial bool) []failure {
	if len(failures) >= maxFailures {
		return failures
	}
	members := func(names []string, rule string) []failure {
		for _, name := range names[:min(len(names), maxFailures)] {
			failures = append(failures, failure{location: append(slices.Clip(err.InstanceLocation), name), rule: rule})
		}
		return failures
	}
	found := failure{location: err.InstanceLocation, rule: shorten(ruleOf(err.ErrorKind), maxTextLength)}
	switch k := err.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range err.Causes {
			failures = appendFailures(failures, cause, partial)
		}
		return failures
	case *kind.AnyOf, *kind.OneOf:
		if meant := onlyBranchOfItsType(err); meant != nil {
			return appendFailures(failures, meant, partial)
		}
	case *kind.Required:
		if partial && len(err.InstanceLocation) == 0 {
			return failures
		}
		return members(k.Missing, "is required")
	case *kind.DependentRequired:
		return members(k.Missing, fmt.Sprintf("is required with %q", shorten(k.Prop, maxNameLength)))
	case *kind.AdditionalProperties:
		return members(k.Properties, "is not allowed")
	case *kind.Format:
		found.detail = fmt.Sprintf(": %q", shorten(k.Err.Error(), maxTextLength))
	}
	return append(failures, found)
}

// onlyBranchOfItsType picks the branch that a value was meant for, when all others want another type.
func onlyBranchOfItsType(choice *jsonschema.ValidationError) *jsonschema.ValidationError {
	meant := slices.DeleteFunc(slices.Clone(choice.Causes), func(branch *jsonschema.ValidationError) bool {
		_, wrongType := branch.ErrorKind.(*kind.Type)
		return wrongType && len(branch.InstanceLocation) == len(choice.InstanceLocation)
	})
	if len(meant) != 1 {
		return nil
	}
	return meant[0]
}

func ruleOf(broken jsonschema.ErrorKind) string {
	switch k := broken.(type) {
	case *kind.InvalidJsonValue:
		rule, _ := k.Value.(unrepresentable)
		return string(cmp.Or(rule, notJSON))
	case *kind.Type:
		return fmt.Sprintf("must be of type %s, not %s", strings.Join(k.Want, " or "), k.Got)
	case *kind.Enum:
		return "must be one of " + asJSON(k.Want)
	case *kind.Const:
		return "must be " + asJSON(k.Want)
	case *kind.Format:
		return "must have the format " + k.Want
	case *kind.Pattern:
		return fmt.Sprintf("must match the pattern %#q", k.Want)
	case *kind.Minimum:
		return "must be at least " + decimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be greater than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + decimal(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + decimal(k.Want)
	case *kind.MinLength:
		return fmt.Sprintf("must have a length of at least %d", k.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("must have a length of at most %d", k.Want)
	case *kind.MinItems:
		return fmt.Sprintf("must have at least %d items", k.Want)
	case *kind.MaxItems:
		return fmt.Sprintf("must have at most %d items", k.Want)
	case *kind.UniqueItems:
		return fmt.Sprintf("must have unique items, but [%d] and [%d] are equal", k.Duplicates[0], k.Duplicates[1])
	case *kind.AnyOf:
		return "must satisfy one of the schemas of anyOf"
	case *kind.OneOf:
		return "must satisfy exactly one of the schemas of oneOf"
	case *kind.FalseSchema, *kind.Not:
		return "is not allowed"
	}
	return "must satisfy " + cmp.Or(strings.Join(broken.KeywordPath(), "."), "its schema")
}

func asJSON(value any) string {
	text, _ := json.Marshal(value) // it came from a schema, which is JSON
	return string(text)
}

func decimal(n *big.Rat) string {
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}
