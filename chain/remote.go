package chain

// Unrepeatable reports whether this run, or one that led to it, is Retried. A
// door passes that on to another process, together with Hops.
func (c *Call) Unrepeatable() bool {
	return c != nil && (c.Retried || c.parent.Unrepeatable())
}
