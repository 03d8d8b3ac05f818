// Package contract tests that MongoDB and the in-memory store do the same, so
// that what the engine's simulation shows holds on a real server too.
package contract
