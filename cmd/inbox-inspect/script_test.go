package main_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/oncetest"
)

// binaries is the folder of the built inbox-inspect.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "inbox-inspect"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaries)
	if output, err := exec.Command("go", "build", "-o", binaries, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build: %v\n%s", err, output))
	}
	m.Run()
}

// TestScripts runs testdata/*.txt. Each script has a database of its own, named
// in $DB, and $MONGODB_URI leads to it.
func TestScripts(t *testing.T) {
	t.Parallel()
	scripts, _ := filepath.Glob("testdata/*.txt")
	if len(scripts) == 0 {
		t.Fatal("no scripts")
	}
	testscript.Run(t, testscript.Params{
		Files:               scripts,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			w := new(world)
			w.use(env.Setenv, admin.URI(t), admin.Of(t, oncetest.Database(t)))
			env.Values[worldKey{}] = w
			env.Setenv("PATH", binaries+string(os.PathListSeparator)+env.Getenv("PATH"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"inspect": inspect,
			"json":    matchJSON,
			"expand":  expand,
			"server":  inWorld((*world).server),
			"proxy":   inWorld((*world).proxy),
			"mongo":   inWorld((*world).command),
			"admin":   inWorld((*world).admin),
			"insert":  inWorld((*world).insert),
			"login":   inWorld((*world).login),
			"role":    inWorld((*world).role),
			"dump":    inWorld((*world).dump),
			"service": inWorld((*world).service),
		},
	})
}

// inspect CODE ARG... runs the binary and requires that exit code. Its patience
// is for a loaded machine; a script may state its own --timeout.
func inspect(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("inbox-inspect", append([]string{"--timeout=1m"}, args[1:]...)...)
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// expand FILE fills in the variables that a file names.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}
