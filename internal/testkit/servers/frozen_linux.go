package servers

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// awaitFrozen waits for every thread to stop. Linux stops them one by one after the signal is sent, and until then
// a server can still answer.
func awaitFrozen(p *os.Process) error {
	for {
		// WNOWAIT leaves an exit for exec.Cmd to collect.
		err := unix.Waitid(unix.P_PID, p.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
