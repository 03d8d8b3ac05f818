package operation

import (
	"errors"

	"github.com/oncebox/oncebox/internal/origin"
)

// leaving marks the errors whose text a door shows, so that it can tell a nested call's from the route's own.
func leaving(err error) error {
	if errors.Is(err, ErrInvalid) || errors.Is(err, ErrInvalidEntity) {
		return origin.Leaving(err)
	}
	return err
}
