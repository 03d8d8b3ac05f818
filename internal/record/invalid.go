package record

// InvalidError is [ErrInvalid] with what is wrong, in words that the caller may be shown.
type InvalidError struct{ Detail error }

// Invalid returns an [*InvalidError].
func Invalid(detail error) error { return &InvalidError{detail} }

func (e *InvalidError) Error() string   { return ErrInvalid.Error() + ": " + e.Detail.Error() }
func (e *InvalidError) Unwrap() []error { return []error{ErrInvalid, e.Detail} }
