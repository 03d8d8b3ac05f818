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

	"golang.org/x/tools/go/analysis/singlechecker"

	"github.com/oncebox/oncebox/internal/stepcheck"
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == "-V=full" {
		id, err := buildID()
		if err != nil {
			fmt.Fprintln(os.Stderr, "stepcheck:", err)
			os.Exit(1)
		}
		fmt.Printf("stepcheck version devel buildID=%x\n", id)
		return
	}
	singlechecker.Main(stepcheck.New())
}
