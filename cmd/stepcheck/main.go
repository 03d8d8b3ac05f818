// Command stepcheck reports misuses of durable steps. Run it alone or through go vet:
//
//	stepcheck ./...
//	go vet -vettool="$(which stepcheck)" ./...
//
// See docs/stepcheck.md for its rules.
package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/tools/go/analysis/singlechecker"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck"
)

func main() {
	var err error
	switch last := os.Args[len(os.Args)-1]; {
	case last == "-V=full":
		var id []byte
		if id, err = buildID(); err == nil {
			fmt.Printf("stepcheck version devel buildID=%x\n", id)
			return
		}
	case strings.HasSuffix(last, ".cfg"):
		os.Args[len(os.Args)-1], err = reportImports(last)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "stepcheck:", err)
		os.Exit(1)
	}
	singlechecker.Main(stepcheck.New())
}
