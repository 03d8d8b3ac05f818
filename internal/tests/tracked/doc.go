// Package tracked has no code. Its tests use tracked documents and manifest operations
// as a service would: through the public interface, on real servers, beside other writers.
package tracked
