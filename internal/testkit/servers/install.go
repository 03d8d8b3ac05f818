package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// ErrNotInstalled means that a server's program is neither on PATH nor in the cache, and micromamba is missing.
var ErrNotInstalled = errors.New("not installed, and micromamba is not on PATH")

// installedMark is written last, so a folder without it is what an interrupted install left.
const installedMark = ".installed"

var versionPattern = regexp.MustCompile(`^\d+\.\d+\.\d+$`)

// install returns the folder of programs of a conda-forge package, installing it in the user's cache if need be.
func install(ctx context.Context, name, version string) (bin string, err error) {
	if !versionPattern.MatchString(version) {
		return "", fmt.Errorf("%s version %q is not three numbers with dots between them", name, version)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a folder for %s: %w", name, err)
	}
	prefix := filepath.Join(cache, "oncebox", name+"-"+version)
	if !installed(prefix) {
		if err := installLocked(ctx, prefix, name+"="+version); err != nil {
			return "", fmt.Errorf("%s %s: %w", name, version, err)
		}
	}
	if runtime.GOOS == "windows" {
		return filepath.Join(prefix, "Library", "bin"), nil
	}
	return filepath.Join(prefix, "bin"), nil
}

func installed(prefix string) bool {
	_, err := os.Stat(filepath.Join(prefix, installedMark))
	return err == nil
}

// installLocked installs in place, because conda packages have their folder's path written into them.
func installLocked(ctx context.Context, prefix, spec string) error {
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return ErrNotInstalled
	}
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return err
	}
	// One lock for all packages: they share micromamba's download cache.
	lock := flock.New(filepath.Join(filepath.Dir(prefix), "install.lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return fmt.Errorf("wait for another install to release %s: %w", lock.Path(), err)
	}
	defer func() { _ = lock.Close() }()
	if installed(prefix) {
		return nil
	}

	fmt.Fprintf(os.Stderr, "oncebox: installing %s from conda-forge into %s (first run only)\n", spec, prefix)
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, micromamba, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", spec)
	cmd.Stdout, cmd.Stderr = &output, &output
	process, err := StartProcess(cmd) // it must not outlive our lock
	if err != nil {
		return err
	}
	if err := process.Wait(); err != nil {
		return fmt.Errorf("micromamba create: %w\n%s", errors.Join(ctx.Err(), err), tail(output.Bytes()))
	}
	return os.WriteFile(filepath.Join(prefix, installedMark), nil, 0o644)
}
