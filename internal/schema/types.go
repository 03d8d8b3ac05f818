package schema

import "github.com/santhosh-tekuri/jsonschema/v6"

// typeSet is a set of JSON Schema's types.
type typeSet uint8

const (
	nullType typeSet = 1 << iota
	booleanType
	integerType
	fractionType
	stringType
	arrayType
	objectType

	numberType = integerType | fractionType
	anyType    = nullType | booleanType | numberType | stringType | arrayType | objectType
)

func typesOf(rules *jsonschema.Schema) typeSet {
	if rules.Bool != nil && !*rules.Bool {
		return 0
	}
	if rules.Types == nil || rules.Types.IsEmpty() {
		return anyType
	}
	var types typeSet
	for _, name := range rules.Types.ToStrings() {
		switch name {
		case "null":
			types |= nullType
		case "boolean":
			types |= booleanType
		case "integer":
			types |= integerType
		case "number":
			types |= numberType
		case "string":
			types |= stringType
		case "array":
			types |= arrayType
		case "object":
			types |= objectType
		}
	}
	return types
}

// allowedTypes narrows the schema's own types by those of its parts.
func (s *Schema) allowedTypes() typeSet {
	types := anyType
	for _, part := range s.parts {
		types &= part.types
	}
	return types
}
