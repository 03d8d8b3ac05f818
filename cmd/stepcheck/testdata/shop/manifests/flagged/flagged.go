// Package flagged has a manifest that only the flag names.
package flagged

import (
	"flag"

	"example.test/shop/manifests/named"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

var path = "deploy/app.yaml"

func Bind() {
	flag.StringVar(&path, "manifest", path, "")
	flag.Parse()
	m, _ := manifest.Load(path)
	c := operation.NewComponent(nil, m, operation.Config{})
	operation.Transition(c, "flaggedSteps", named.Charge)
	operation.Transition(c, "flaggedPlain", named.Charge) // want undeclared
}
