package main_test

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// matchJSON, given PATH=VALUE..., requires that the output is one JSON value with
// these members. A path is names and indexes joined by dots; a list also has a length.
func matchJSON(ts *testscript.TestScript, _ bool, args []string) {
	var root any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &root))
	for _, arg := range args {
		path, want, _ := strings.Cut(arg, "=")
		value := root
		for name := range strings.SplitSeq(path, ".") {
			list, _ := value.([]any)
			members, _ := value.(map[string]any)
			if index, err := strconv.Atoi(name); err == nil && index < len(list) {
				value = list[index]
			} else if name == "length" && list != nil {
				value = len(list)
			} else {
				value = members[name]
			}
		}
		got, text := value.(string)
		if !text {
			got = string(must(json.Marshal(value)))
		}
		if got != want {
			ts.Fatalf("%s is %s, want %s", path, got, want)
		}
	}
}
