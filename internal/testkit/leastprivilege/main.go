// Command leastprivilege runs go test against a server with access control, as a
// user with the service's role from docs/operating.md. Run it in the repository's root:
//
//	go run ./internal/testkit/leastprivilege [-sharded] -- ./...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"

	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/internal/testkit/servers"
)

func main() {
	sharded := flag.Bool("sharded", false, "use two shards behind mongos")
	flag.Parse()
	if err := run(context.Background(), *sharded, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "leastprivilege:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, sharded bool, args []string) error {
	start := servers.StartReplicaSet
	if sharded {
		start = servers.StartSharded
	}
	server, err := start(ctx, servers.MongoConfig{Auth: true})
	if err != nil {
		return err
	}
	defer server.Stop()
	uri, err := createUser(ctx, server, sharded)
	if err != nil {
		return fmt.Errorf("create the service's user: %w", err)
	}
	// One package at a time, since they share the server's one fail point.
	test := exec.CommandContext(ctx, "go", append([]string{"test", "-count=1", "-p=1"}, args...)...)
	test.Env = append(os.Environ(), "MONGODB_URI="+uri, admin.Variable+"="+server.URI)
	test.Stdout, test.Stderr = os.Stdout, os.Stderr
	return errors.Join(test.Run(), refusals(server.Members[0]))
}

// refusals asks the server, since the library gets by without some commands, such as its change stream.
func refusals(member *servers.Member) error {
	log, err := os.ReadFile(member.LogPath())
	var commands []string
	for _, match := range regexp.MustCompile(`not authorized on \S+ to execute command \{ ([^,]{0,80})`).FindAllSubmatch(log, -1) {
		commands = append(commands, string(match[1]))
	}
	slices.Sort(commands)
	for _, command := range slices.Compact(commands) {
		err = errors.Join(err, fmt.Errorf("the server refused %s", command))
	}
	return err
}
