package main_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
)

func command(uri string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(binaries, "inbox-inspect"), args...)
	cmd.Env = append(os.Environ(), "MONGODB_URI="+uri)
	return cmd
}

func TestAPasswordNeverAppears(t *testing.T) {
	t.Parallel()
	proxy := must(wire.Start(oncetest.URI(t)))
	defer proxy.Close()
	proxy.BlackHole()
	fill := strings.NewReplacer("HOST", proxy.Addr(), "SECRET", password).Replace
	refused := func(cmd *exec.Cmd, exit int, want string) {
		t.Helper()
		output, _ := cmd.CombinedOutput()
		if text := string(output); strings.Contains(text, password) || cmd.ProcessState.ExitCode() != exit || !strings.Contains(text, want) {
			t.Errorf("%q: want exit code %d, %q and no password; got %d:\n%s", cmd.Args[1:], exit, want, cmd.ProcessState.ExitCode(), text)
		}
	}

	context := filepath.Join(t.TempDir(), "context.toa.yaml")
	save := func(text string) {
		if err := os.WriteFile(context, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for uri, want := range map[string]string{
		"mongodb://u:SECRET@HOST/db":                              "cannot reach MongoDB at " + proxy.Addr(),
		"mongodb://u:SECRET/db":                                   "percent-encode any",
		"mongodb://u:SECRET@SECRET@HOST/db":                       "percent-encode any",
		"mongodb://u:a/SECRET@HOST/db":                            "percent-encode any",
		"mongodb://u:SECRET%zz@HOST/db":                           "percent-encode any",
		"mongo://u:SECRET@HOST/db":                                "must start with mongodb://",
		"mongodb://HOST/db?maxPoolSize=SECRET":                    "invalid option",
		"mongodb://HOST/db?tlsCertificateKeyFilePassword=SECRET%": "invalid option",
		"mongodb://HOST/db?authMechanismProperties=SECRET":        "invalid option",
	} {
		refused(command(fill(uri), "stats", "--timeout=50ms"), 2, want)
		refused(command("", "stats", "--timeout=50ms", "--json", "--uri", fill(uri)), 2, want)
		save("name: db\nmongodb: " + fill(uri))
		refused(command("", "stats", "--timeout=50ms", "--context", context), 2, want)
	}

	uri := fill("mongodb://u:SECRET@HOST/db")
	for _, args := range [][]string{
		{uri}, {"show", uri}, {"check", uri}, {"help", uri}, {"stats", "--db", uri}, {"stats", "--url=" + uri}, {"stats", "-uri=" + uri},
		{"--uri " + uri, "stats"}, {"list", "--limit", password}, {"stats", "-p" + password}, {"stats", "--password", password},
		{"stats", "---password=" + password}, {password + "@host"}, {"stats", "--timeout", password}, {"stats", password},
	} {
		refused(command("", args...), 2, "inbox-inspect: ")
	}
	refused(command(uri, "--help", "--uri", uri), 0, "MONGODB_URI")
	refused(command(uri, "__complete", "stats", "--uri", uri, "--bad", "--json", ""), 0, "")

	for _, text := range []string{"inbox: " + uri, "inbox: {retention: '" + uri + "'}", "mongodb: {'" + uri + "@': x}", fill("mongodb: u:SECRET@HOST")} {
		save(text)
		refused(command("", "check", context), 1, "context.toa.yaml:1")
		refused(command("", "stats", "--context", context), 2, "context.toa.yaml:1")
	}
}
