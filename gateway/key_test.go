package gateway

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/oncebox/oncebox/chain"
)

func keySamples() map[string]string {
	const refused = ""
	return map[string]string{
		`abc`: "abc", `"abc"`: "abc", " \t\"abc\" ": "abc", `"a,b"`: "a,b", `" a "`: " a ", `a b`: "a b", `é😀`: "é😀",
		`"a\"b\\c"`: `a"b\c`, `a"b\c`: `a"b\c`,
		strings.Repeat("é", MaxKey): strings.Repeat("é", MaxKey), `"` + strings.Repeat(`\\`, MaxKey) + `"`: strings.Repeat(`\`, MaxKey),
		`a,b`: refused, `"a", "b"`: refused, `"a";x=1`: "a", `"a";x; y="b,\"";z=-1.5;t=a/b;u=?1;v=:YQ==:;w=@1`: "a", `a;x=1`: "a;x=1",
		`"a";`: refused, `"a";X=1`: refused, `"a" ;x`: refused, `"a";x=`: refused, `"a";x=1, "b"`: refused, `"a`: refused, `"`: refused, `"a\`: refused, `"a\n"`: refused,
		"a\x00": refused, "a\tb": refused, "\xff": refused, strings.Repeat("k", MaxKey+1): refused,
	}
}

func TestKeysAreReadBareOrQuoted(t *testing.T) {
	for value, want := range keySamples() {
		if key, err := parseKey(value); (err == nil) != (want != "") || err == nil && key != want {
			t.Errorf("%q: got %q, %v; want %q", value, key, err, want)
		}
	}
}

func FuzzKeyHeader(f *testing.F) {
	for value := range keySamples() {
		f.Add(value)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	f.Fuzz(func(t *testing.T, value string) {
		sent := keyFor(chain.ID(value))
		if arrived, err := parseKey(sent); err != nil || arrived != sent {
			t.Fatalf("identity %q is sent as %q and arrives as %q, %v", value, sent, arrived, err)
		}
		key, err := parseKey(value)
		if err != nil {
			return
		}
		if !utf8.ValidString(key) || utf8.RuneCountInString(key) > MaxKey || strings.ContainsAny(key, "\r\n\x00") {
			t.Fatalf("%q was accepted as %q", value, key)
		}
		if again, err := parseKey(`"` + quote.Replace(key) + `"`); err != nil || again != key {
			t.Fatalf("%q in quotes is %q, %v", key, again, err)
		}
		if _, err := parseKey(value + ", " + value); err == nil {
			t.Fatalf("%q twice was accepted", value)
		}
	})
}
