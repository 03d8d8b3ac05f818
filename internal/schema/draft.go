package schema

import (
	"maps"
	"slices"
	"strings"
)

// Every schema is evaluated as draft 2019-09. One that declares draft-07 is
// accepted only if it uses nothing that the two drafts read differently.

var (
	// Draft-07 ignores these as unknown.
	laterKeywords = []string{
		"unevaluatedItems", "unevaluatedProperties", "dependentSchemas", "dependentRequired", "minContains", "maxContains",
		"$anchor", "$recursiveRef", "$recursiveAnchor",
	}
	// Draft-07 ignores everything beside $ref, which makes no difference to these.
	harmlessBesideRef = []string{
		"$ref", "$schema", "$comment", "$defs", "definitions", "title", "description", "examples", "example",
		"deprecated", "readOnly", "writeOnly", "externalDocs", "default", "nullable",
	}
)

func (c *compiler) declareDraft(declared any, path []string) {
	address, _ := declared.(string)
	address = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSuffix(address, "#"), "http://"), "https://")
	if c.draft7 = address == "json-schema.org/draft-07/schema"; !c.draft7 && address != "json-schema.org/draft/2019-09/schema" {
		c.fault(path, "schemas are JSON Schema 2019-09; check that this one means the same in that draft, and remove $schema")
	}
}

func (c *compiler) checkDraft7(written map[string]any, path []string) {
	if !c.draft7 {
		return
	}
	_, refers := written["$ref"]
	for _, keyword := range slices.Sorted(maps.Keys(written)) {
		switch {
		case slices.Contains(laterKeywords, keyword):
			c.fault(append(path, keyword), "draft-07 has no such keyword and would ignore it; remove it, or remove $schema to have it checked")
		case refers && !slices.Contains(harmlessBesideRef, keyword) && !strings.HasPrefix(keyword, "x-") && (keyword != "$id" || len(path) > 0):
			c.fault(append(path, keyword), "draft-07 ignores a keyword beside $ref; remove it, or remove $schema to have it checked")
		}
	}
}
