package servers

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

// Process is a child process that dies with this one, and takes its own children along.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // written before done closes
}

// StartProcess starts cmd, which must not set SysProcAttr. Wait on the Process, not on cmd.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	return startProcess(cmd, nil)
}

// Self returns a command that runs this program again, with env ("NAME=value") added to its environment.
// A test binary looks for one of those names in TestMain, and plays the child's part instead of running tests.
func Self(env ...string) (*exec.Cmd, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find this program: %w", err)
	}
	cmd := exec.Command(path)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stderr = os.Stderr
	return cmd, nil
}

// startProcess keeps hold, if there is one, open until the process has been killed.
func startProcess(cmd *exec.Cmd, hold *os.File) (*Process, error) {
	if cmd.WaitDelay == 0 {
		// A grandchild that keeps an output pipe open would otherwise block Wait for ever.
		cmd.WaitDelay = time.Second
	}
	killFamily, err := startTethered(cmd, hold)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		killFamily()
		close(p.done)
	}()
	return p, nil
}

// PID is the operating system's id for the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end, and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Kill ends the process as a crash would, frozen or not, and waits until it is gone. It may be called again.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if the process has already ended
	<-p.done
}

// Freeze suspends the process, leaving its connections open. Windows does not support it.
func (p *Process) Freeze() error { return freeze(p.cmd.Process) }

// Thaw resumes a frozen process.
func (p *Process) Thaw() error { return thaw(p.cmd.Process) }
