// Package private lets a public type hand a value to Oncebox's other packages
// without showing users a method for it.
package private

// Ref is embedded in the public type, under an unexported alias.
type Ref[T any] struct{ value *T }

// Holder is satisfied only by the types that embed a [Ref].
type Holder[T any] interface{ held() *T }

func (r Ref[T]) held() *T { return r.value } //nolint:unused // Of calls it, through Holder

// To returns a reference to value.
func To[T any](value *T) Ref[T] { return Ref[T]{value} }

// Of returns what the holder refers to.
func Of[T any](holder Holder[T]) *T { return holder.held() }
