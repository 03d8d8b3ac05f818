package manifest

import (
	"strings"

	"gopkg.in/yaml.v3"
)

func (r *reader) receivers(section field) map[string]string {
	receivers := map[string]string{}
	for _, f := range r.mapping(section) {
		if strings.Contains(f.name, "@") {
			r.perEnvironment(f)
			continue
		}
		target := f
		if f.value.Kind == yaml.MappingNode {
			target = r.mapping(f).get("operation")
		}
		if target.empty() {
			r.problem(f.key, `the receiver %s names no operation; write its name, or "operation: NAME"`, quote(f.name))
			continue
		}
		receivers[f.name] = r.name(target)
	}
	return receivers
}

func (r *reader) events(section field) []string {
	if section.present() && section.value.Kind == yaml.SequenceNode {
		return r.texts(section)
	}
	var events []string
	for _, f := range r.mapping(section) {
		events = append(events, f.name)
	}
	return events
}
