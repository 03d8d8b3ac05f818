package call

import (
	"fmt"
	"runtime/debug"

	"github.com/rs/zerolog"
)

// Recover, when deferred, turns a panic into *err. It logs the stack but not
// the value, which may quote an input.
func Recover(log *zerolog.Logger, operation string, err *error) {
	if value := recover(); value != nil {
		log.Error().Str("operation", operation).Bytes("stack", debug.Stack()).Msg("a handler panicked")
		*err = fmt.Errorf("%s: %w: %v", operation, ErrPanic, value)
	}
}
