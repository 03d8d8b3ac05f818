package steprun

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
)

// Shape is the digest of some text and the structure of some types. Renaming or moving a type does not change it.
func Shape(text string, types ...reflect.Type) string {
	digest := sha256.New()
	fmt.Fprintf(digest, "%q", text)
	for _, t := range types {
		describe(digest, t, nil)
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}

func describe(w io.Writer, t reflect.Type, within []reflect.Type) {
	if at := slices.Index(within, t); at >= 0 {
		fmt.Fprintf(w, "(up %d)", len(within)-at)
		return
	}
	within = append(within, t)
	fmt.Fprintf(w, "(%s", t.Kind())
	defer fmt.Fprint(w, ")")
	for _, method := range []string{"MarshalBSON", "MarshalBSONValue", "MarshalJSON", "MarshalText"} {
		if _, own := reflect.PointerTo(t).MethodByName(method); own {
			fmt.Fprint(w, " ", t.Name()) // its fields say nothing of what it writes
			return
		}
	}
	switch t.Kind() {
	case reflect.Map:
		describe(w, t.Key(), within)
		describe(w, t.Elem(), within)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		describe(w, t.Elem(), within)
	case reflect.Struct:
		for field := range t.Fields() {
			json, bson := field.Tag.Get("json"), field.Tag.Get("bson")
			if !field.IsExported() && !field.Anonymous || bson == "-" || bson == "" && json == "-" {
				continue
			}
			if name, _, _ := strings.Cut(json, ","); name == "" {
				json = field.Name + json
			}
			fmt.Fprintf(w, " %q %q", json, bson)
			describe(w, field.Type, within)
		}
	}
}
