package manifest

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// The events that a component emits by itself, if its entity lists them.
const (
	EventCreated = "created" // the entry was written for the first time
	EventUpdated = "updated" // an entry that existed was written, or deleted
	EventDeleted = "deleted" // the entry was written as a tombstone
	EventSync    = "sync"    // the entry was written in any way
)

var entityEvents = []string{EventCreated, EventUpdated, EventDeleted, EventSync}

// Labels returns the labels of the events that a key of [Manifest.Receivers]
// stands for. One of two parts, such as "pots.charged", is short for an event
// of the default namespace. It is also the whole label of an event of a box.
func Labels(receiver string) []string {
	if strings.Count(receiver, ".") == 1 {
		return []string{receiver, defaultNamespace + "." + receiver}
	}
	return []string{receiver}
}

// CheckAwaited returns an error if a receiver waits for one of the events that
// Toa emits by itself, and this manifest neither asks for it nor declares it.
func (m *Manifest) CheckAwaited(receiver string) error {
	for _, label := range Labels(receiver) {
		event, ours := strings.CutPrefix(label, m.ID()+".")
		if ours && m.Entity != nil && slices.Contains(entityEvents, event) && !slices.Contains(m.Entity.Events, event) && !slices.Contains(m.Events, event) {
			return fmt.Errorf(`the receiver %s waits for an event that %s does not emit; add %q to "entity.events" there, or to "events" if its handlers emit it`,
				quote(receiver), m.ID(), event)
		}
	}
	return nil
}

func (r *reader) entityEvents(list field) (events []string) {
	if r.texts(list) == nil {
		return nil
	}
	for _, item := range itemsOf(list) {
		item.name = "event"
		if event := r.choice(item, entityEvents...); event != "" && !slices.Contains(events, event) {
			events = append(events, event)
		}
	}
	return events
}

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
