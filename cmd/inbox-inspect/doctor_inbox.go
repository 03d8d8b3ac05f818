package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/manifest"
)

// maxOverdue is five rounds of the TTL monitor.
const maxOverdue = 5 * time.Minute

func (e *examination) examineInbox(ctx context.Context, inbox collection) {
	name := inbox.Name()
	expiry, expiryErr := record.ReadExpiry(ctx, inbox.Collection)
	indexes, indexErr := mongostore.Indexes(ctx, inbox.Collection)
	e.check("collection", name, func() (finding, error) {
		options, err := mongostore.CollectionOptions(ctx, e.db.Database, name)
		if unfit := mongostore.CheckKeyed(name, options); unfit != nil {
			return refusal(unfit), nil
		}
		return pass("plain, and compares ids exactly"), err
	})
	e.check("ttl-index", name, func() (finding, error) { return e.ttlIndex(name, indexes, expiry), errors.Join(expiryErr, indexErr) })
	e.check("expiry", name, func() (finding, error) { return e.expiry(indexes, expiry), errors.Join(expiryErr, indexErr) })
	e.check("shard-key", name, func() (finding, error) { return e.shardKey(ctx, inbox) })
}

func (e *examination) ttlIndex(inbox string, indexes []mongostore.Index, expiry record.Expiry) finding {
	// No manifest is at hand, but the record that expires last shows a window that is in use.
	longest := manifest.MinRetention
	if !expiry.Last.At.IsZero() {
		longest = max(longest, expiry.Last.Expires.Sub(expiry.Last.At))
	}
	if e.db.deployment != nil {
		longest = max(longest, e.db.deployment.InboxRetention)
	}
	expiring, err := record.CheckIndexes(inbox, indexes, longest)
	if err != nil {
		return refusal(err)
	}
	create := fmt.Sprintf("db.getCollection(%q).createIndex({expires: 1}, {name: %q, expireAfterSeconds: 0})", inbox, record.ExpiryIndex)
	for _, index := range indexes {
		inTheWay := !expiring && (index.Name == record.ExpiryIndex || onlyOn(index, "expires"))
		if late := onlyOn(index, "expires") && index.TTL != nil && *index.TTL > 0; late || inTheWay {
			return flaw(fmt.Sprintf("run db.getCollection(%q).dropIndex(%q); %s", inbox, index.Name, create),
				"the index %q does not remove every record when it expires", index.Name)
		}
	}
	switch {
	case expiring:
		return pass("removes each record when it expires")
	case expiresByAge(indexes) && expiry.Last.Expires.IsZero():
		return pass("removes records by age, as earlier releases of Toa do")
	}
	return flaw("run "+create, "there is no TTL index on expires, so records outlive their windows")
}

func onlyOn(index mongostore.Index, field string) bool {
	fields, _ := index.Key.Elements()
	return len(fields) == 1 && document.Get(index.Key, field).Type != 0
}

func expiresByAge(indexes []mongostore.Index) bool {
	return slices.ContainsFunc(indexes, func(index mongostore.Index) bool { return index.TTL != nil && onlyOn(index, "at") })
}

func (e *examination) expiry(indexes []mongostore.Index, expiry record.Expiry) finding {
	switch {
	case !expiry.First.Expires.IsZero() && e.Now.Sub(expiry.First.Expires) > maxOverdue:
		return flaw("see to the TTL index and the monitor; if both are fine, the primary is too busy to delete as fast as calls arrive",
			"not keeping up: a record is overdue, having expired %s", relative(expiry.First.Expires, e.Now))
	case expiry.Last.At.Sub(e.Now) > maxOverdue:
		return flaw("run NTP on the hosts of the service", "a record is dated %s ahead of the server, so its writer's clock is wrong", span(expiry.Last.At.Sub(e.Now)))
	case expiry.Undated && !expiresByAge(indexes):
		return flaw(`give them one with updateMany({expires: null}, [{$set: {expires: {$add: ["$at", WINDOW_IN_MILLISECONDS]}}}])`,
			"some records have no expiry, so they are never removed")
	}
	return pass("keeping up: nothing is more than %s overdue", span(maxOverdue))
}

func (e *examination) shardKey(ctx context.Context, keyed collection) (finding, error) {
	if !e.sharded {
		return pass("not sharded"), nil
	}
	err := mongostore.CheckShardKey(ctx, keyed.Collection)
	if _, unread := errors.AsType[mongo.ServerError](err); unread || mongostore.Temporary(err) {
		return finding{}, err
	}
	if err != nil {
		return refusal(err), nil
	}
	return pass("sharded on _id, or not at all"), nil
}
