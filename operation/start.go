package operation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/schema"
	"github.com/oncebox/oncebox/internal/store"
)

// settleWindows gives each binding its window, and returns the longest that the
// manifest declares, which is zero if nothing declares `once`.
func (c *Component) settleWindows() (longest time.Duration, err error) {
	deployment, err := record.WindowOfDeployment(c.config.Retention, c.config.Context)
	for _, b := range c.bindings {
		b.window = deployment.For(&b.declared, c.manifest.File).Duration
	}
	for _, declared := range c.manifest.Operations {
		if declared.Once {
			longest = max(longest, deployment.For(declared, c.manifest.File).Duration)
		}
	}
	return longest, err
}

// checkUnbound catches a misspelt binding, which would run with none of its
// declaration. Other declared operations may be another program's to serve.
func (c *Component) checkUnbound() (err error) {
	unbound := slices.DeleteFunc(slices.Sorted(maps.Keys(c.manifest.Operations)), func(name string) bool { return c.bound(name) != nil })
	for _, b := range c.bindings {
		if c.manifest.Operations[b.name] != nil {
			continue
		}
		if meant := schema.Nearest(b.name, unbound); meant != "" {
			err = errors.Join(err, fmt.Errorf("operation %q is bound but not declared, and %q is declared but not bound; "+
				"correct the name, or declare %[1]q too", b.name, meant))
		}
	}
	for _, name := range unbound {
		if c.manifest.Operations[name].Once {
			c.service.Log.Warn().Str("operation", name).Msg("declares once, but nothing is bound to it")
		}
	}
	return err
}

func (c *Component) prepareStorage(ctx context.Context, longest time.Duration) error {
	entity := c.manifest.Entity
	switch {
	case entity == nil:
		return nil
	case entity.Storage != "mongodb":
		return fmt.Errorf("%w: entity.storage is %q, and Oncebox commits only to mongodb", store.ErrNoTransactions, entity.Storage)
	case c.service.Store == nil:
		return errors.New("it has an entity, so it needs a database, and was given nil")
	}
	storage := c.service.Store
	err := storage.Start(ctx)
	if err == nil {
		err = storage.CreateKeyed(ctx, c.entities)
		if longest > 0 {
			err = errors.Join(err, record.Prepare(ctx, storage, c.service.Namespace(record.Suffix), longest, &c.service.Log))
		}
	}
	if err != nil {
		return fmt.Errorf("storage mongodb: %w", err)
	}
	return nil
}
