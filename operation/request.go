package operation

import (
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/manifest"
)

// MaxEntries bounds the entries of one call.
const MaxEntries = 10_000

// Request says which call this is, and which entries it is about. A field that
// the operation has no use for is refused rather than ignored.
type Request struct {
	// ID is the call's identity; every retry must carry the same. Left empty in a
	// handler, it is derived from the call being served.
	ID chain.ID
	// CompareInput makes a duplicate with another input fail with
	// inbox.ErrInputChanged. By default it gets the first reply.
	CompareInput bool

	// Entry is the id of one entry. A transition given none creates an entry.
	Entry string
	// Version, unless zero, is the VERSION that Entry must have.
	Version int64
	// Entries are the ids for an operation over a set.
	Entries []string
	// Initial holds the values, over the manifest's blank, of an entry that an
	// effect has to create: a struct or a map.
	Initial any

	// Filter selects entries for an observation given no ids. It is a MongoDB
	// filter, operators and all, so never build its keys from users' text.
	Filter bson.D
	// Sort orders the selection, by _id if it is empty.
	Sort bson.D
	// Skip and Limit page the selection. With no limit, more than [MaxEntries] is an error.
	Skip, Limit int

	// resumed is set when the service finishes a run of steps in place of its caller.
	resumed *steprecord.Input
}

func (r Request) selects() bool {
	return r.Filter != nil || r.Sort != nil || r.Skip != 0 || r.Limit != 0
}

// ids returns the entries that the request names, if it suits the operation.
func (r Request) ids(declared *manifest.Operation) ([]string, error) {
	if problem := r.misfit(declared); problem != "" {
		return nil, record.Invalid(errors.New(problem))
	}
	ids := slices.Clone(r.Entries)
	if r.Entry != "" {
		ids = []string{r.Entry}
	}
	for _, id := range ids {
		if err := record.CheckKey("an entry's id", id); err != nil {
			return nil, err
		}
	}
	if len(ids) > 1 && len(slices.Compact(slices.Sorted(slices.Values(ids)))) < len(ids) {
		return nil, record.Invalid(errors.New("an entry is named twice in Entries"))
	}
	return ids, nil
}

func (r Request) misfit(declared *manifest.Operation) string {
	one := declared.Scope == manifest.ScopeEntry || declared.Scope == manifest.ScopeChangeset
	set := declared.Scope == manifest.ScopeEntries
	observes := declared.Type == manifest.Observation
	queries := r.Entry != "" || r.Entries != nil || r.selects()
	switch {
	case declared.Query != nil && *declared.Query && !queries:
		return "the operation declares `query: true`, so the request must name an entry"
	case declared.Query != nil && !*declared.Query && queries:
		return "the operation declares `query: false`, so the request must not name an entry"
	case r.Entry != "" && !one:
		return "Entry is only for an operation over one entry"
	case r.Entry == "" && one && declared.Type != manifest.Transition:
		return "the operation needs an Entry"
	case r.Entries != nil && !set:
		return "Entries is only for an operation over a set of entries"
	case r.Entries == nil && set && !observes:
		return "the operation needs Entries"
	case r.selects() && (!set || !observes || r.Entries != nil):
		return "Filter, Sort, Skip and Limit are only for an observation of entries that is given no ids"
	case r.Version != 0 && r.Entry == "":
		return "Version needs an Entry"
	case r.Initial != nil && (declared.Type != manifest.Effect || !one && !set):
		return "Initial is only for an effect on entries"
	case r.Version < 0 || r.Skip < 0 || r.Limit < 0:
		return "Version, Skip and Limit cannot be negative"
	case len(r.Entries) > MaxEntries || r.Limit > MaxEntries:
		return fmt.Sprintf("a call takes at most %d entries", MaxEntries)
	case slices.Contains(r.Entries, ""):
		return "Entries holds an empty id"
	}
	return ""
}
