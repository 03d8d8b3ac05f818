package manifest_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/manifest"
)

const charge = withOperations + "  charge:\n" // its keys start on line 5

// Each of these has one mistake.
var refusals = map[string]struct {
	text string
	line int
	says string
}{
	"swapped letters":     {charge + "    onec: true", 5, `did you mean "once"?`},
	"capital":             {charge + "    Once: true", 5, `did you mean "once"?`},
	"another word":        {charge + "    idempotent: true", 5, `unknown key "idempotent"`},
	"no space":            {charge + "    once:true", 4, "space after each colon"},
	"no space, flow":      {withOperations + "  charge: {once:true}", 4, `unknown key "once:true"`},
	"as a list":           {charge + "    - once: true", 5, "guards nothing"},
	"environment":         {charge + "    once@production: true", 5, "same in every environment"},
	"yes":                 {charge + "    once: yes", 5, "write once: true"},
	"off":                 {charge + "    once: off", 5, "write once: false"},
	"quoted true":         {charge + `    once: "true"`, 5, "without quotes"},
	"unit":                {charge + "    once: 24h", 5, "write 86400"},
	"empty":               {charge + "    once:", 5, "not empty"},
	"mapping":             {charge + "    once: {retention: 700}", 5, "not a mapping"},
	"zero":                {charge + "    once: 0", 5, "at least 600"},
	"just under":          {charge + "    once: 599", 5, "at least 600"},
	"negative":            {charge + "    once: -3600", 5, "at least 600"},
	"fraction":            {charge + "    once: 600.5", 5, "whole number"},
	"octal or not":        {charge + "    once: 03600", 5, "plain digits"},
	"overflow":            {charge + "    once: 99999999999999999999999", 5, "at most"},
	"infinity":            {charge + "    once: .inf", 5, "whole number"},
	"twice":               {charge + "    once: true\n    once: false", 6, "already on line 5"},
	"operation twice":     {charge + "    once: true\n  charge:", 6, "already on line 4"},
	"operations twice":    {charge + "operations:", 5, "already on line 3"},
	"merge twice":         {charge + "    <<: {}\n    <<: {}", 6, "<<: [*a, *b]"},
	"empty merge":         {charge + "    <<:", 5, "merges nothing"},
	"among operations":    {charge + "  once: true", 5, `under "operations", where it guards nothing`},
	"top level":           {charge + "once: true", 5, "at the top level"},
	"top level, misspelt": {charge + "onec: true", 5, "at the top level"},
	"in input":            {charge + "    input:\n      type: object\n      once: true", 7, `under "operations.charge.input"`},
	"in properties":       {charge + "    input:\n      properties:\n        once: true", 7, "give it a type"},
	"in bindings":         {charge + "    bindings:\n      once: true", 6, "guards nothing"},
	"in description":      {charge + "    description: |\n      Takes money.\n      once: true", 5, "part of the text"},
	"in folded text":      {charge + "    description: >\n      Takes money.\n      once: 86400", 5, "part of the text"},
	"in entity":           {"name: pots\nentity:\n  once: true", 3, "guards nothing"},
	"in blank":            {"name: pots\nentity:\n  blank:\n    once: true", 4, "not a property"},
	"in a route":          {"name: pots\nexposition:\n  POST:\n    once: true", 4, "guards nothing"},
	"in a receiver":       {"name: pots\nreceivers:\n  a.b.c:\n    operation: charge\n    once: true", 5, "guards nothing"},
	"in an unused anchor": {charge + "x-guarded: &guarded\n  once: true", 6, "guards nothing"},
	"operation at top":    {withOperations + "charge:\n  once: true", 5, `under "charge"`},
	"plain one at top":    {withOperations + "charge:\n  concurrency: retry", 4, "looks like an operation"},
	"operation in other":  {charge + "    refund:\n      input: {}", 5, `unknown key "refund"`},
	"key among operation": {charge + "  concurrency: retry", 5, "level with the operations"},
	"key at top":          {charge + "input: {}", 5, "indent it under its operation"},
	"singular":            {"name: pots\noperation:\n  charge:\n    once: true", 2, `did you mean "operations"?`},
	"operations@":         {"name: pots\noperations@dev:\n  charge:\n    once: true", 2, "same in every environment"},
	"charge@":             {withOperations + "  charge@dev:\n    once: true", 4, "same in every environment"},
	"no-break spaces":     {charge + "\u00a0\u00a0query: true", 5, "invisible character"},
	"second document":     {"name: pots\n---\noperations:\n  charge:\n    once: true", 2, "second YAML document"},
	"prototype":           {"name: pots\nprototype: ../base", 2, "would be lost"},
	"inbox in manifest":   {"name: pots\ninbox: {retention: 700}", 2, "context.toa.yaml"},

	"on an effect":       {charge + "    type: effect\n    once: true", 6, "get-or-create"},
	"on entries":         {charge + "    scope: entries\n    once: true", 6, "not scope entries"},
	"on a default":       {withOperations + "  observe: {once: true}", 4, "type observation"},
	"through a forward":  {withOperations + "  get: {forward: ensure, once: true}", 4, "get-or-create"},
	"steps without once": {charge + "    steps: true", 5, `"steps" needs "once"`},
	"former scope":       {charge + "    scope: objects", 5, `write "scope: entries"`},
	"scope against type": {charge + "    type: assignment\n    scope: entry", 6, "[changeset]"},
	"misspelt type":      {charge + "    type: transtion", 5, `did you mean "transition"?`},
	"concurrency":        {charge + "    concurrency: true", 5, "none, retry"},
	"errors as a word":   {charge + "    errors: NO", 5, "must be a list"},
	"circle":             {charge + "    forward: charge", 5, "charge -> charge"},

	"schema keyword":       {charge + "    input:\n      requierd: [a]", 6, `did you mean "required"?`},
	"schema shorthand":     {charge + "    input:\n      properties:\n        a: string", 7, "such as {type: string}"},
	"schema type":          {charge + "    input:\n      type: int", 6, "input.type: must be one of"},
	"schema format":        {charge + "    input: {format: datetime}", 5, `did you mean "date-time"?`},
	"schema pattern":       {charge + "    input: {pattern: '(?=a)'}", 5, "input.pattern"},
	"schema number":        {charge + "    input: {maximum: .inf}", 5, "finite"},
	"blank type":           {"name: pots\nentity:\n  properties: {n: {type: integer}}\n  blank:\n    n: none", 5, "blank: n must be of type integer"},
	"blank name":           {"name: pots\nentity:\n  properties: {balance: {}}\n  blank: {balacne: 0}", 4, `did you mean "balance"?`},
	"blank version":        {"name: pots\nentity:\n  blank: {VERSION: 7}", 3, "set by the runtime"},
	"required name":        {"name: pots\nentity:\n  properties: {balance: {}}\n  required: [id, balacne]", 4, `did you mean "balance"?`},
	"entity key":           {"name: pots\nentity: {associatde: true}", 2, `did you mean "associated"?`},
	"former schema":        {"name: pots\nentity:\n  schema:\n    balance: 0", 3, `move its fields to "entity.properties"`},
	"former reference":     {charge + "    input:\n      properties:\n        a: {default: .}", 7, "copy the property's schema"},
	"entity event":         {"name: pots\nentity:\n  events: [created, update]", 3, `did you mean "updated"?`},
	"include in text":      {"name: pots\n<assign: more.yaml", 2, "use Load"},
	"another draft":        {charge + "    input: {$schema: 'https://json-schema.org/draft/2020-12/schema'}", 5, "2019-09"},
	"draft-07 and $ref":    {charge + "    input:\n      $schema: 'http://json-schema.org/draft-07/schema#'\n      definitions: {a: {}}\n      items: {$ref: '#/definitions/a', maximum: 1}", 8, "beside $ref"},
	"draft-07, later word": {charge + "    input:\n      $schema: 'http://json-schema.org/draft-07/schema#'\n      unevaluatedProperties: false", 7, "draft-07 has no"},
	"receiver":             {"name: pots\nreceivers:\n  a.b.c: {operaton: charge}", 3, "names no operation"},

	"no name":      {"entity: {}", 1, "has no name"},
	"dotted name":  {"name: tea.pots", 1, "not a valid name"},
	"taken name":   {"name: pots_inbox", 1, "another component"},
	"nothing":      {"# to do", 0, "empty"},
	"a list":       {"- name: pots", 1, `"key: value"`},
	"tab":          {charge + "\tonce: true", 5, "not tabs"},
	"code fence":   {"```yaml\nname: pots\n```", 1, "fence"},
	"pasted space": {"name:\u00a0pots\nentity: {}", 2, "no-break space"},
	"Windows-1252": {"name: caf\xe9s\n", 0, "save the file as UTF-8"},
}

func TestMistakesAreRefusedWithTheirLineAndFix(t *testing.T) {
	t.Parallel()
	for name, test := range refusals {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, err := manifest.Parse([]byte(test.text))
			require.Nil(t, m)
			problems := problemsOf(t, err)
			if name != "as a list" { // which is also not a mapping
				require.Len(t, problems, 1)
			}
			last := problems[len(problems)-1]
			require.Contains(t, last.Message, test.says)
			require.Equal(t, test.line, last.Line, last.Message)
		})
	}
}

func TestProblemsAreReportedTogether(t *testing.T) {
	t.Parallel()
	file := write(t, filepath.Join(t.TempDir(), "pots.yaml"), withOperations+
		"  tip: {forward: charge}\n  charge: {once: 5}\n  refund: {onec: true}\n  ping: {forward: pong}\n  pong: {forward: ping}\nreceivesr:")
	_, err := manifest.Load(file)
	var places []manifest.Problem
	for _, problem := range problemsOf(t, err) {
		problem.Message = ""
		places = append(places, problem)
	}
	require.Equal(t, []manifest.Problem{
		{File: file, Line: 5, Operation: "charge"},
		{File: file, Line: 6, Operation: "refund"},
		{File: file, Line: 7, Operation: "ping"},
		{File: file, Line: 8, Operation: "pong"},
		{File: file, Line: 9},
	}, places)
}

func TestMessagesCannotSteerATerminal(t *testing.T) {
	t.Parallel()
	_, err := manifest.Parse([]byte(withOperations + `  "a\e[2J": {input: {"b\e[2J": 1}}`))
	require.Len(t, problemsOf(t, err), 2)
	require.NotContains(t, err.Error(), "\x1b")
}
