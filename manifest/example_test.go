package manifest_test

import (
	"fmt"
	"log"

	"github.com/oncebox/oncebox/manifest"
)

func ExampleLoad() {
	m, err := manifest.Load("../testdata/manifests/tea.pots")
	if err != nil {
		log.Fatal(err)
	}
	charge := m.Operations["charge"]
	fmt.Println(m.Collection(), charge.Once, charge.Retention)
	// Output: tea_pots true 24h0m0s
}

func ExampleParse() {
	_, err := manifest.Parse([]byte(`name: pots
operations:
  charge:
    onec: true
  refund:
    once: 24h
`))
	fmt.Println(err)
	// Output:
	// manifest:4: operation "charge": unknown key "onec"; did you mean "once"?
	// manifest:6: operation "refund": "once" must be true, false or a whole number of seconds, not "24h"; write 86400
}

func ExampleLoadContext() {
	context, err := manifest.LoadContext("../testdata/manifests/context.toa.yaml", "production")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(context.InboxRetention)
	// Output: 24h0m0s
}
