package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	_ "golang.org/x/sync/errgroup" // the shop uses it, and takes its requirements from this module
)

// tool is the built command.
var tool string

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "stepcheck")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)
	tool = filepath.Join(folder, "stepcheck.exe")
	if output, err := exec.Command("go", "build", "-o", tool, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// newShop copies testdata/shop into a module of its own, outside the checkout.
func newShop(t *testing.T) string {
	t.Helper()
	const module = "github.com/oncebox/oncebox"
	checkout, shop := must(filepath.Abs("../..")), must(filepath.EvalSymlinks(t.TempDir()))
	if err := os.CopyFS(shop, os.DirFS("testdata/shop")); err != nil {
		t.Fatal(err)
	}
	requirements := strings.Replace(string(must(os.ReadFile("../../go.mod"))), module, "example.test/shop", 1)
	write(t, filepath.Join(shop, "go.mod"), fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", requirements, module, checkout))
	write(t, filepath.Join(shop, "go.sum"), string(must(os.ReadFile("../../go.sum"))))
	return shop
}

// run returns what a command printed, and whether it succeeded.
func run(t *testing.T, folder, program string, args ...string) (string, bool) {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Env = folder, append(os.Environ(), "GOWORK=off")
	output, err := command.CombinedOutput()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		t.Fatal(err)
	}
	return string(output), err == nil
}

func vet(t *testing.T, folder string, args ...string) (string, bool) {
	t.Helper()
	return run(t, folder, "go", append([]string{"vet", "-vettool=" + tool}, args...)...)
}

// wanted maps each file:line with a comment "// want <word> <text>" to what its finding must contain.
var wanted = sync.OnceValue(func() map[string][]string {
	all, shop := map[string][]string{}, os.DirFS("testdata/shop")
	err := fs.WalkDir(shop, ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".go") {
			for i, line := range strings.Split(string(must(fs.ReadFile(shop, path))), "\n") {
				if _, want, ok := strings.Cut(strings.TrimSpace(line), "// want "); ok {
					all[fmt.Sprintf("%s:%d", path, i+1)] = strings.SplitN(want, " ", 2)
				}
			}
		}
		return err
	})
	return must(all, err)
})

var finding = regexp.MustCompile(`^(?:\./)?(\S+\.go:\d+):\d+: (.*)`)

// checkFindings fails unless output has one finding for each wanted line under prefix, and nothing else.
func checkFindings(t *testing.T, shop, prefix, output string) {
	t.Helper()
	seen := map[string]bool{}
	for line := range strings.Lines(filepath.ToSlash(strings.ReplaceAll(output, shop+string(filepath.Separator), ""))) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		match := finding.FindStringSubmatch(line)
		if match == nil || wanted()[match[1]] == nil || seen[match[1]] {
			t.Errorf("unexpected: %s", line)
			continue
		}
		seen[match[1]] = true
		if want := wanted()[match[1]]; slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(match[2], part) }) {
			t.Errorf("want %q in %s", want, line)
		}
	}
	for at, want := range wanted() {
		if strings.HasPrefix(at, prefix) && !seen[at] {
			t.Errorf("%s: no finding, want %q", at, want)
		}
	}
}

const manifestFlag = "-manifest=deploy/flagged.yaml"

func TestAloneItFindsWhatIsMarkedAndNothingElse(t *testing.T) {
	t.Parallel()
	shop := newShop(t)
	output, passed := run(t, shop, tool, manifestFlag, "./...")
	if passed {
		t.Error("it succeeded despite its findings")
	}
	checkFindings(t, shop, "", output)
}

// These share a test because go vet caches its work on the dependencies.
func TestThroughGoVet(t *testing.T) {
	t.Parallel()
	shop := newShop(t)
	t.Run("it finds what is marked and nothing else", func(t *testing.T) {
		output, passed := vet(t, shop, manifestFlag, "./...")
		if passed {
			t.Error("it succeeded despite its findings")
		}
		checkFindings(t, shop, "", output)
	})
	t.Run("an edit to a manifest is noticed", func(t *testing.T) {
		path := filepath.Join(shop, "deploy", "flagged.yaml")
		write(t, path, strings.Replace(string(must(os.ReadFile(path))), "{ once: true }", "{ once: true, steps: true }", 1))
		if output, passed := vet(t, shop, manifestFlag, "./manifests/flagged"); !passed || output != "" {
			t.Errorf("after the fix, passed is %t and the output is:\n%s", passed, output)
		}
	})
	t.Run("a package first seen as an import keeps its findings", func(t *testing.T) {
		vet(t, shop, manifestFlag, "./app")
		output, _ := vet(t, shop, manifestFlag, "./library")
		checkFindings(t, shop, "library/", output)
	})
}

func TestAManifestFlagThatCannotBeReadIsAnError(t *testing.T) {
	t.Parallel()
	output, passed := run(t, newShop(t), tool, "-manifest=deploy/absent.yaml", "./pay")
	if passed || !strings.Contains(output, "-manifest: ") || !strings.Contains(output, "absent.yaml") {
		t.Errorf("passed is %t and the output is:\n%s", passed, output)
	}
}
