package schema

import (
	"strings"
	"unicode"
)

// Nearest returns the known word that word is most likely a slip for, or "".
// Case and punctuation do not count; a long word may be two edits away, a short one only one.
func Nearest(word string, known []string) string {
	typed := letters(shorten(word, maxTextLength))
	nearest, least := "", 3
	for _, candidate := range known {
		if candidate == word {
			return word
		}
		meant := letters(candidate)
		allowed := min(len(meant)/4, 2)
		if max(len(typed)-len(meant), len(meant)-len(typed)) > allowed {
			continue
		}
		if edits := editsBetween(typed, meant, allowed); edits <= allowed && edits < least {
			nearest, least = candidate, edits
		}
	}
	return nearest
}

func letters(word string) []rune {
	return []rune(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, word))
}

// editsBetween counts insertions, deletions, replacements and swaps, and gives up above limit.
func editsBetween(a, b []rune, limit int) int {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if len(a) == 0 || len(b) == 0 {
		return len(a) + len(b)
	}
	if limit == 0 {
		return 1
	}
	rest := min(editsBetween(a[1:], b, limit-1), editsBetween(a, b[1:], limit-1), editsBetween(a[1:], b[1:], limit-1))
	if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
		rest = min(rest, editsBetween(a[2:], b[2:], limit-1))
	}
	return 1 + rest
}
