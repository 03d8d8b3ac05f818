//go:build unix && !linux

package servers

import "os"

// awaitFrozen does not wait here: these systems' wait4 would take an exit away from exec.Cmd.
func awaitFrozen(*os.Process) error { return nil }
