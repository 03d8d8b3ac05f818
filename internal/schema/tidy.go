package schema

import "go.mongodb.org/mongo-driver/v2/bson"

// Tidy is Fit without the defaults, for a stored entity: there a default would
// undo a handler's clearing of a field.
func (s *Schema) Tidy(value bson.RawValue) bson.RawValue {
	if s != nil {
		value, _ = s.fit(value, false, 0)
	}
	return value
}
