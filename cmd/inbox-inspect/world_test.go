package main_test

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/internal/testkit/wire"
)

const password = "hunter2"

// world is the database of one script, and the commands that prepare it.
type world struct {
	uri string
	db  *mongo.Database
	// pots is nil until the script first needs the service.
	pots *service
}

type worldKey struct{}

func inWorld(command func(*world, *testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		command(ts.Value(worldKey{}).(*world), ts, args)
	}
}

func (w *world) use(setenv func(name, value string), uri string, db *mongo.Database) {
	address := must(url.Parse(uri))
	address.Path = "/"
	w.uri, w.db = address.String(), mongostore.Durable(db.Client(), db.Name())
	setenv("SERVER", w.uri)
	setenv("DB", db.Name())
	address.Path += db.Name()
	setenv("MONGODB_URI", address.String())
	address.User, address.RawQuery = nil, ""
	setenv("ANONYMOUS", address.String())
}

// server KIND moves the script to a deployment of its own.
func (w *world) server(ts *testscript.TestScript, args []string) {
	start := map[string]func(context.Context, servers.MongoConfig) (*servers.Mongo, error){
		"standalone": servers.StartStandalone, "auth": servers.StartReplicaSet, "sharded": servers.StartSharded,
	}[args[0]]
	deployment := must(start(context.Background(), servers.MongoConfig{Auth: args[0] == "auth"}))
	ts.Defer(deployment.Stop)
	w.use(ts.Setenv, deployment.URI, deployment.Members[0].Client().Database("shop"))
}

// proxy KIND puts in $PROXY the URI of a server that is silent, or whose clock is an hour fast.
func (w *world) proxy(ts *testscript.TestScript, args []string) {
	proxy := must(wire.Start(w.uri))
	ts.Defer(proxy.Close)
	if args[0] == "silent" {
		proxy.BlackHole()
	} else {
		proxy.Rewrite("hello", wire.All, func(reply bson.D) bson.D {
			at := slices.IndexFunc(reply, func(e bson.E) bool { return e.Key == "localTime" })
			reply[at].Value = time.Now().Add(time.Hour + 30*time.Second)
			return reply
		})
	}
	ts.Setenv("PROXY", proxy.URI(w.db.Name()))
}

// "@-90m" in a script's JSON is the date 90 minutes ago.
var relativeDate = regexp.MustCompile(`"@[-+]\w+"`)

func parse(text string) (doc bson.D) {
	now := time.Now()
	text = relativeDate.ReplaceAllStringFunc(text, func(date string) string {
		return fmt.Sprintf(`{"$date":{"$numberLong":"%d"}}`, now.Add(must(time.ParseDuration(strings.Trim(date, `"@`)))).UnixMilli())
	})
	if err := bson.UnmarshalExtJSON([]byte(text), false, &doc); err != nil {
		panic(err)
	}
	return doc
}

// command JSON runs a command and prints its reply.
func (w *world) command(ts *testscript.TestScript, args []string) {
	reply, err := w.db.RunCommand(context.Background(), parse(args[0])).Raw()
	ts.Check(err)
	fmt.Fprintln(ts.Stdout(), reply)
}

func (w *world) admin(ts *testscript.TestScript, args []string) {
	(&world{db: w.db.Client().Database("admin")}).command(ts, args)
}

// insert COLLECTION FILE stores one document for each line. COLLECTION may hold JSON's escapes.
func (w *world) insert(ts *testscript.TestScript, args []string) {
	var docs []bson.D
	for line := range strings.Lines(ts.ReadFile(args[1])) {
		docs = append(docs, parse(line))
	}
	name := parse(`{"name":"` + args[0] + `"}`)[0].Value.(string)
	must(w.db.Collection(name).InsertMany(context.Background(), docs))
}

// login ROLE makes a user who has only that role, and points $MONGODB_URI at it.
func (w *world) login(ts *testscript.TestScript, args []string) {
	w.command(ts, []string{fmt.Sprintf(`{"createUser": %q, "pwd": %q, "roles": [%[1]q]}`, args[0], password)})
	ts.Setenv("MONGODB_URI", asUser(w.uri, w.db.Name(), args[0]))
}

func asUser(uri, database, user string) string {
	address := must(url.Parse(uri))
	query := address.Query()
	query.Del("authSource")
	address.User, address.Path, address.RawQuery = url.UserPassword(user, password), "/"+database, query.Encode()
	return address.String()
}

// dump FILE writes out every collection, index and document.
func (w *world) dump(ts *testscript.TestScript, args []string) {
	ctx, contents := context.Background(), map[string][]bson.Raw{}
	for _, name := range must(w.db.ListCollectionNames(ctx, bson.D{})) {
		var indexes, docs []bson.Raw
		ts.Check(must(w.db.Collection(name).Indexes().List(ctx)).All(ctx, &indexes))
		ts.Check(must(w.db.Collection(name).Find(ctx, bson.D{}, options.Find().SetSort(bson.M{"_id": 1}))).All(ctx, &docs))
		contents[name] = append(indexes, docs...)
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		fmt.Fprintln(&text, name, contents[name])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text.String()), 0o600))
}
