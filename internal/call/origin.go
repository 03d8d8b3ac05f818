package call

// A transport shows its caller only what is about their own request. So it must
// tell a call's own errors from those of the calls that it made.

// boundary is where an error left a call. It changes neither its text nor what it matches.
type boundary struct{ error }

func (b boundary) Unwrap() error { return b.error }

// Leaving marks an error that a call is about to return.
func Leaving(err error) error { return boundary{err} }

// Own returns the error that wraps kind directly, if the call that returned err made it. Otherwise it returns nil.
func Own(err, kind error) error { return find(err, kind, false) }

func find(err, kind error, entered bool) error {
	var causes []error
	switch err := err.(type) { //nolint:errorlint // this is the walk that errors.As makes, with a place to stop
	case boundary:
		if entered {
			return nil
		}
		return find(err.error, kind, true)
	case interface{ Unwrap() error }:
		causes = []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		causes = err.Unwrap()
	}
	for _, cause := range causes {
		if cause == kind { //nolint:errorlint // as above
			return err
		}
		if found := find(cause, kind, entered); found != nil {
			return found
		}
	}
	return nil
}
