package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncebox/oncebox/internal/testkit/servers"
)

// postgres is a server of our own on loopback, with default settings.
type postgres struct {
	url     string
	conn    *pgx.Conn
	folder  string
	process *servers.Process
}

func startPostgres(ctx context.Context) (_ *postgres, err error) {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
	if len(installed) == 0 {
		return nil, errors.New("PostgreSQL is not installed; run apt-get install postgresql")
	}
	bin := filepath.Dir(installed[len(installed)-1])
	p := new(postgres)
	if p.folder, err = os.MkdirTemp("", "oncebox-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.stop()
		}
	}()
	password := rand.Text()
	if err := os.WriteFile(filepath.Join(p.folder, "password"), []byte(password), 0o600); err != nil {
		return nil, err
	}
	var asUser []string
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		if out, err := exec.CommandContext(ctx, "chown", "-R", "postgres:", p.folder).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("chown: %w: %s", err, out)
		}
		asUser = []string{"setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups"}
	}
	command := func(program string, args ...string) *exec.Cmd {
		words := append(append(asUser, filepath.Join(bin, program)), args...)
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Dir = p.folder
		return cmd
	}
	if out, err := command("initdb", "-D", "data", "-U", "bench", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w: %s", err, out)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	listener.Close()
	server := command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-c", "log_min_messages=panic")
	server.Stderr = os.Stderr
	if p.process, err = servers.StartProcess(server); err != nil {
		return nil, err
	}
	p.url = "postgres://bench:" + password + "@127.0.0.1:" + port + "/postgres?sslmode=disable"
	return p, p.connect(ctx)
}

func (p *postgres) connect(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		if p.conn, err = pgx.Connect(ctx, p.url); err == nil {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-p.process.Done():
			return fmt.Errorf("PostgreSQL exited: %w", errors.Join(p.process.Wait(), err))
		case <-ctx.Done():
			return fmt.Errorf("PostgreSQL did not start: %w", err)
		}
	}
}

func (p *postgres) stop() {
	if p.process != nil {
		// A fast shutdown, in which the server ends its own children and frees its shared memory.
		if process, err := os.FindProcess(p.process.PID()); err == nil && process.Signal(os.Interrupt) == nil {
			<-p.process.Done()
		}
	}
	os.RemoveAll(p.folder)
}
