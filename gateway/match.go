package gateway

import (
	"encoding/json"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/operation"
)

// MaxVersions is the most versions that an If-Match header may list.
const MaxVersions = 16

// neverReached stands for tags that match no version. The call is still made,
// since a duplicate gets its first reply and a missing entry its 404.
const neverReached = math.MaxInt64

// entityTag matches the first element of a list of entity tags (RFC 9110, section 8.8.3), or a bare version.
var entityTag = regexp.MustCompile(`^(?:(W/)?"([^"\x00-\x20\x7f]*)"|([1-9]\d*))[ \t]*(?:,|$)`)

// parseIfMatch returns, in rising order, the versions that the lines of an If-Match header accept. None means any.
func parseIfMatch(lines []string) (versions []int64, err error) {
	rest := strings.Trim(strings.Join(lines, ","), " \t,")
	if rest == "" || rest == "*" {
		return nil, nil
	}
	for ; rest != ""; rest = strings.TrimLeft(rest, " \t,") {
		tag := entityTag.FindStringSubmatch(rest)
		if tag == nil {
			return nil, invalid(`If-Match takes the entry's version, such as "3", or a list of versions`)
		}
		// If-Match compares tags as text, and never matches a weak one.
		text := tag[2] + tag[3]
		if version, _ := strconv.ParseInt(text, 10, 64); tag[1] == "" && version > 0 && strconv.FormatInt(version, 10) == text && !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
		if rest = rest[len(tag[0]):]; len(versions) > MaxVersions {
			return nil, invalid("If-Match lists more than %d versions", MaxVersions)
		}
	}
	if slices.Sort(versions); len(versions) == 0 {
		return []int64{neverReached}, nil
	}
	return versions, nil
}

// callIfMatch makes the call for each accepted version until one is not stale. A
// stale call changes nothing, and versions only rise, so this order misses none.
func (h *handler) callIfMatch(a arrival, request operation.Request, input []byte) (reply inbox.Reply[json.RawMessage], err error) {
	versions := []int64{request.Version}
	if request.Entry != "" {
		accepted, err := parseIfMatch(a.Header["If-Match"])
		if err != nil {
			return reply, err
		}
		if accepted != nil {
			versions = accepted
		}
	}
	for _, request.Version = range versions {
		if reply, err = h.operation.CallJSON(a.Context(), request, input); !errors.Is(err, operation.ErrStaleVersion) {
			break
		}
	}
	return reply, err
}
