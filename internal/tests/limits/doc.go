// Package limits has no code. Its tests pass the limits of docs/limits.md through
// the public interface, and its benchmarks time a size against ten times that size.
package limits
