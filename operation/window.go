package operation

import (
	"time"

	"github.com/oncebox/oncebox/internal/record"
)

// Window is how long the named operation remembers a call. It is zero if the
// operation does not declare `once`, or if the retention is one that Start refuses.
func (c *Component) Window(name string) time.Duration {
	declared := c.manifest.Operations[name]
	deployment, err := record.WindowOfDeployment(c.config.Retention, c.config.Context)
	if declared == nil || !declared.Once || err != nil {
		return 0
	}
	return deployment.For(declared, c.manifest.File).Duration
}
