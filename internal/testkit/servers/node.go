package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// logTailBytes is how much of a program's output an error quotes.
const logTailBytes = 4 << 10

var errStopped = errors.New("the server was stopped")

// A node is a server process with a folder, which can be killed and started again on the same data.
type node struct {
	folder  *folder
	command func() *exec.Cmd
	ready   string // what the server prints once it takes connections

	mu      sync.Mutex
	process *Process
	stopped bool
}

// Kill ends the server as a crash would, and keeps its data.
func (n *node) Kill() { n.current().Kill() }

// Freeze suspends the server, leaving its connections open.
func (n *node) Freeze() error { return n.current().Freeze() }

// Thaw resumes a frozen server.
func (n *node) Thaw() error { return n.current().Thaw() }

// PID is the id of the server's latest process.
func (n *node) PID() int { return n.current().PID() }

// LogPath names the file with the server's output, from all its runs.
func (n *node) LogPath() string { return filepath.Join(n.folder.path, "server.log") }

// Restart kills the server if it runs, starts it on the same port and data, and waits until it takes connections.
func (n *node) Restart(ctx context.Context) error {
	process, logStart, err := n.replaceProcess()
	if err != nil {
		return err
	}
	// Only the log tells our server from a stranger who won the port.
	err = poll(ctx, func(context.Context) (bool, error) {
		ended := isClosed(process.Done())
		log, err := os.ReadFile(n.LogPath())
		if err != nil {
			return true, err
		}
		log = log[logStart:]
		switch {
		case ended && mentionsTakenPort(log):
			return true, errPortTaken
		case ended:
			return true, fmt.Errorf("it ended (%s):\n%s", process.cmd.ProcessState, tail(log))
		case bytes.Contains(log, []byte(n.ready)):
			return true, nil
		}
		return false, fmt.Errorf("it is not ready:\n%s", tail(log))
	})
	if err != nil {
		process.Kill()
		return fmt.Errorf("start %s: %w", process.cmd.Path, err)
	}
	return nil
}

func (n *node) replaceProcess() (process *Process, logStart int64, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopped {
		return nil, 0, errStopped
	}
	if n.process != nil {
		n.process.Kill()
	}
	log, err := os.OpenFile(n.LogPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = log.Close() }()
	info, err := log.Stat()
	if err != nil {
		return nil, 0, err
	}
	cmd := n.command()
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.folder.path, log, log
	if process, err = startProcess(cmd, n.folder.hold); err != nil {
		return nil, 0, err
	}
	n.process = process
	return process, info.Size(), nil
}

func (n *node) current() *Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process
}

func (n *node) stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopped = true
	if n.process != nil {
		n.process.Kill()
	}
	n.folder.remove()
}

// startNode starts a server in a new folder. prepare picks its ports and returns its command; it is called again
// when someone else takes a port first.
func startNode(ctx context.Context, name, ready string, prepare func(dir string) (func() *exec.Cmd, error)) (*node, error) {
	if err := shareFileLimit(); err != nil {
		return nil, fmt.Errorf("pass on the limit on open files: %w", err)
	}
	for attempt := 1; ; attempt++ {
		folder, err := newFolder(name)
		if err != nil {
			return nil, err
		}
		n := &node{folder: folder, ready: ready}
		if n.command, err = prepare(folder.path); err == nil {
			err = n.Restart(ctx)
		}
		if err == nil {
			return n, nil
		}
		n.stop()
		if !errors.Is(err, errPortTaken) || attempt == portAttempts {
			return nil, err
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func tail(output []byte) []byte {
	return bytes.TrimSpace(output[max(0, len(output)-logTailBytes):])
}
