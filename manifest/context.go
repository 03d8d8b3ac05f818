package manifest

import (
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/oncebox/oncebox/internal/seconds"
)

// Context is what a context.toa.yaml says about one environment.
type Context struct {
	File            string
	Name            string        // Toa uses it as the name of the database
	InboxRetention  time.Duration // 0 if it is not stated
	OutboxRetention time.Duration // 0 if it is not stated

	mongodb, amqp addresses
}

// MongoDB returns the URL for a component, given as namespace.name.
func (c *Context) MongoDB(componentID string) (url string, ok bool) {
	if c == nil {
		return "", false
	}
	// Several URLs are members of one replica set, and any of them leads to the rest.
	if urls := c.mongodb.of(componentID); len(urls) > 0 {
		return urls[0], true
	}
	return "", false
}

// AMQP returns the broker's URL for a component, given as namespace.name.
// There is none if the context lists several, since each then holds only some of the messages.
func (c *Context) AMQP(componentID string) (url string, ok bool) {
	if c == nil {
		return "", false
	}
	if urls := c.amqp.of(componentID); len(urls) == 1 {
		return urls[0], true
	}
	return "", false
}

// addresses holds URLs by component, by namespace, and for everyone else.
type addresses map[string][]string

const everyoneElse = "."

func (a addresses) of(componentID string) []string {
	// A component of the default namespace may be named without it.
	bare := strings.TrimPrefix(componentID, defaultNamespace+".")
	namespace, _, _ := strings.Cut(componentID, ".")
	for _, key := range []string{componentID, bare, namespace, everyoneElse} {
		if urls, ok := a[key]; ok {
			return urls
		}
	}
	return nil
}

// LoadContext reads a context, given its file or its folder. A key written as
// key@environment replaces key; with an empty environment, none does. Of a
// list such as "staging:production", the first that has such a key counts.
// If the file can be read but is wrong, the error is an *Error.
func LoadContext(path, environment string) (*Context, error) {
	file, data, err := readFileOrFolder(path, "context.toa.yaml")
	if err != nil {
		return nil, err
	}
	return parseContext(file, data, environment)
}

type contextReader struct {
	*reader
	environments []string
}

func parseContext(file string, data []byte, environment string) (*Context, error) {
	r := contextReader{newReader(file), strings.Split(environment, ":")}
	root := r.settings(data)
	if root == nil {
		return nil, r.err()
	}
	r.findStrayRetention(root)
	top := r.section(field{name: "the context", key: root, value: root})
	for _, f := range top {
		r.misspelt(f, []string{"inbox", "outbox", "mongodb", "amqp", "name"})
	}

	c := &Context{
		File:            file,
		InboxRetention:  r.retention(top.get("inbox"), MinRetention),
		OutboxRetention: r.retention(top.get("outbox"), time.Second),
		mongodb:         r.addresses(top.get("mongodb")),
		amqp:            r.addresses(r.ownBroker(top.get("amqp"))),
	}
	c.Name, _ = r.text(top.get("name"))
	if err := r.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// section returns the fields of a value as they are in the environment.
func (r contextReader) section(f field) fields {
	// Each environment has a layer, and the keys that name none come last.
	layers := make([]fields, len(r.environments)+1)
	for _, inner := range r.mapping(f) {
		at := strings.LastIndex(inner.name, "@")
		if at <= 0 {
			layers[len(r.environments)] = append(layers[len(r.environments)], inner)
			continue
		}
		environment := inner.name[at+1:]
		alike := slices.IndexFunc(r.environments, func(own string) bool {
			return strings.EqualFold(strings.TrimSpace(environment), strings.TrimSpace(own))
		})
		switch layer := slices.Index(r.environments, environment); {
		case environment == "":
			r.problem(inner.key, `%s names no environment; add one, or remove the "@"`, quote(inner.name))
		case strings.Contains(environment, ":"):
			r.problem(inner.key, "%s would be ignored, since a key names one environment; write a key for each", quote(inner.name))
		case layer >= 0:
			inner.name = inner.name[:at]
			layers[layer] = append(layers[layer], inner)
		case alike >= 0:
			r.problem(inner.key, "%s would be ignored in the environment %s; spell both alike", quote(inner.name), quote(r.environments[alike]))
		}
	}
	return slices.Concat(layers...).firstOfEach()
}

func (r contextReader) retention(section field, least time.Duration) time.Duration {
	if !section.empty() && section.value.Kind != yaml.MappingNode {
		r.problem(section.key, `%q must hold "retention: SECONDS" on a line of its own, not %s`, section.name, describe(section.value))
		return 0
	}
	keys := r.section(section)
	for _, f := range keys {
		// Toa's outbox has further settings; its inbox has only this one.
		if f.name != "retention" && !r.misspelt(f, []string{"retention"}) && section.name == "inbox" {
			r.problem(f.key, `unknown key %s; "inbox" has only "retention", in seconds`, quote(f.name))
		}
	}
	f := keys.get("retention")
	if !f.present() {
		return 0
	}
	f.name = section.name + ".retention"
	return r.seconds(f, "a whole number of seconds", least)
}

// findStrayRetention refuses a retention that is indented too little or too much, in any environment.
func (r contextReader) findStrayRetention(root *yaml.Node) {
	atTop := map[*yaml.Node]bool{} // through a merge too
	for _, f := range r.merged(field{name: "the context", key: root, value: root}) {
		atTop[f.value] = true
	}
	walk(root, nil, func(f field, path []string) {
		name, _, _ := strings.Cut(f.name, "@")
		switch {
		case len(path) == 0 && slices.Contains([]string{"retention", "inbox.retention", "outbox.retention", "once", seconds.Variable}, name):
			r.problem(f.key, `%s does nothing at the top level; write "retention: SECONDS" indented under "inbox" or "outbox"`, quote(f.name))
		case name == "inbox" && !atTop[f.value] && f.value.Kind == yaml.MappingNode && r.section(f).get("retention").present():
			r.problem(f.key, `"inbox" is under %s, where it does nothing; move it to the top level`, quote(strings.Join(path, ".")))
		}
	})
}

// ownBroker skips the brokers of other contexts, which Toa lists under "sources" beside "context".
func (r contextReader) ownBroker(f field) field {
	if !f.empty() && f.value.Kind == yaml.MappingNode {
		if keys := r.section(f); keys.get("context").present() || keys.get("sources").present() {
			return keys.get("context")
		}
	}
	return f
}

func (r contextReader) addresses(f field) addresses {
	if f.empty() {
		return nil
	}
	if f.value.Kind != yaml.MappingNode {
		return addresses{everyoneElse: r.urls(f)}
	}
	found := addresses{}
	for _, inner := range r.section(f) {
		found[inner.name] = r.urls(inner)
	}
	return found
}

func (r contextReader) urls(f field) []string {
	var urls []string
	for _, item := range itemsOf(f) {
		// The message leaves the value out, since it may hold a password.
		if !strings.Contains(item.value.Value, "://") {
			r.problem(item.key, "%s must be a URL, such as scheme://host", quote(f.name))
		}
		if len(item.value.Value) > maxURL {
			r.problem(item.key, "%s is longer than %d bytes", quote(f.name), maxURL)
			continue
		}
		hosts, err := appendHosts(nil, item.value.Value)
		if err != nil {
			r.problem(item.key, "%s %v", quote(f.name), err)
		}
		urls = append(urls, hosts...)
	}
	return urls
}
