//go:build unix

package servers

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// A watchdog is a shell that blocks on a pipe whose other end we hold. The kernel closes that end however we die,
// and the shell then runs its script. Pdeathsig is no substitute: it is Linux's alone, and follows a thread.
type watchdog struct {
	cmd  *exec.Cmd
	pipe *os.File
}

func startWatchdog(hold *os.File, script string, args ...string) (*watchdog, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()

	// An orphaned group with a frozen member is sent HUP, which the watchdog has to outlive.
	script = `trap '' HUP INT TERM; read -r _; ` + script
	cmd := exec.Command("/bin/sh", append([]string{"-c", script, "oncebox-watchdog"}, args...)...)
	cmd.Stdin = r
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of a signal to our group
	if hold != nil {
		cmd.ExtraFiles = []*os.File{hold}
	}
	if err := cmd.Start(); err != nil {
		_ = w.Close()
		return nil, fmt.Errorf("start a watchdog: %w", err)
	}
	return &watchdog{cmd: cmd, pipe: w}, nil
}

// trip runs the script now, and waits for it.
func (w *watchdog) trip() {
	_ = w.pipe.Close()
	_ = w.cmd.Wait() // a watchdog that kills its group ends by that signal
}

// startTethered starts cmd in the process group of a watchdog that kills the group. The watchdog comes first, so
// the child is never unguarded, and it names no process id, so it cannot hit one that was reused.
func startTethered(cmd *exec.Cmd, hold *os.File) (killFamily func(), err error) {
	dog, err := startWatchdog(hold, `kill -s KILL 0`)
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: dog.cmd.Process.Pid}
	if err := cmd.Start(); err != nil {
		dog.trip()
		return nil, err
	}
	return dog.trip, nil
}

// guardFolder removes path when remove is called or we die, but not before every copy of hold is closed.
func guardFolder(path string) (hold *os.File, remove func(), err error) {
	// A server that was just killed may still finish creating a file.
	dog, err := startWatchdog(nil, `for _ in 1 2 3 4 5; do rm -rf -- "$1" && break; sleep 1; done`, path)
	if err != nil {
		return nil, nil, err
	}
	return dog.pipe, dog.trip, nil
}

// shareFileLimit lets children inherit the limit on open files that Go raised for this process. They would
// otherwise get the shell's, as low as 256, and mongod keeps a file open for each collection and index.
func shareFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

func freeze(p *os.Process) error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return awaitFrozen(p)
}

func thaw(p *os.Process) error { return p.Signal(syscall.SIGCONT) }
