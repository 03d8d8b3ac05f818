package deploy_test

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/oncebox/oncebox/internal/testkit/servers"
)

// releaseCommit is the latest release.
const releaseCommit = "2c85cacc95577999d0da09ec7c639293ab954b06"

const (
	repository = "../../.."
	service    = "testdata/service"
)

// The names of the two versions.
const (
	released = "released"
	current  = "current"
)

// What all tests share.
var (
	// programs is the folder that has the service's two builds, under the names of their versions.
	programs string
	server   *servers.Mongo
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) (err error) {
	if programs, err = os.MkdirTemp("", "oncebox-deploy-"); err != nil {
		return err
	}
	defer os.RemoveAll(programs)
	tree := filepath.Join(programs, "tree")
	if err := extractRelease(tree); err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(tree, service), os.DirFS(service)); err != nil {
		return err
	}
	for version, folder := range map[string]string{released: tree, current: "."} {
		if _, err := output(folder, "go", "build", "-buildvcs=false", "-o", filepath.Join(programs, version), "./"+service); err != nil {
			return fmt.Errorf("build the service against the %s version: %w", version, err)
		}
	}
	// This server outwaits any test before it ends an open transaction, so only an instance can free a dead one's entries.
	server, err = servers.StartReplicaSet(context.Background(), servers.MongoConfig{
		Parameters: map[string]string{"transactionLifetimeLimitSeconds": "3600"},
	})
	if err != nil {
		return err
	}
	defer server.Stop()
	m.Run()
	return nil
}

func extractRelease(folder string) error {
	archive, err := output(repository, "git", "archive", "--format=zip", releaseCommit)
	if err != nil {
		return fmt.Errorf("these tests build the release from commit %s, so they need git and a clone with its history "+
			"(in a shallow clone, run `git fetch --unshallow`): %w", releaseCommit, err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(folder, files)
}

// output runs a program in a folder. Its error includes what the program complained of.
func output(folder, program string, args ...string) ([]byte, error) {
	var complaints bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr, cmd.Env = folder, &complaints, append(os.Environ(), "GOWORK=off")
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(complaints.Bytes()))
	}
	return out, nil
}
