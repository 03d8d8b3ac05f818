// Package edited changes its manifest after loading it, so the file says too little.
package edited

import (
	"example.test/shop/manifests/named"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

func Bind() {
	m, _ := manifest.Load("deploy/app.yaml")
	m.Operations["copy"] = m.Operations["declared"]
	operation.Transition(operation.NewComponent(nil, m, operation.Config{}), "copy", named.Charge)
}
