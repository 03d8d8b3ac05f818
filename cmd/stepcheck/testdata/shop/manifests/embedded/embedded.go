// Package embedded gives manifest.Parse its text in several ways.
package embedded

import (
	"embed"
	"os"
	"path/filepath"

	"example.test/shop/config"
	"example.test/shop/manifests/named"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

const text = `
name: pots
entity: {}
operations:
  declared: { once: true, steps: true }
`

var (
	//go:embed pots.yaml
	data []byte
	//go:embed *.yaml
	files embed.FS
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func component(text []byte) *operation.Component {
	return operation.NewComponent(nil, must(manifest.Parse(text)), operation.Config{})
}

func Bind() {
	operation.Transition(component([]byte(text)), "declared", named.Charge)
	operation.Transition(component([]byte(text)), "inCodeAlone", named.Charge) // want undeclared
	operation.Transition(component(data), "declared", named.Charge)
	operation.Transition(component(data), "plain", named.Charge)                              // want undeclared
	operation.Transition(component([]byte(config.Manifest)), "plain", named.Charge)           // want undeclared
	operation.Transition(component(must(files.ReadFile("pots.yaml"))), "plain", named.Charge) // want undeclared
	read := must(os.ReadFile(filepath.Join("..", "..", "config", "pots.yaml")))
	operation.Transition(component(read), "declared", named.Charge)
	operation.Transition(component(read), "plain", named.Charge) // want undeclared
}
