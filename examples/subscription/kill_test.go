package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

const beforeReply = "before the reply"

func TestMain(m *testing.M) {
	if os.Getenv("INSTANCE_MONGODB") != "" {
		log.Fatal(serveInstance())
	}
	m.Run()
}

// serveInstance is the service in a process of its own. A request may name a boundary at which it is to be killed.
func serveInstance() error {
	client, err := mongo.Connect(options.Client().ApplyURI(os.Getenv("INSTANCE_MONGODB")))
	if err != nil {
		return err
	}
	a, err := newAccounts(client.Database(os.Getenv("INSTANCE_DATABASE")), newPayments(os.Getenv("INSTANCE_PROVIDER")),
		operation.Config{Steps: step.Config{Keys: testKeys, ResumeAfter: time.Second, SweepEvery: 200 * time.Millisecond}})
	if err != nil {
		return err
	}
	if err := a.Start(context.Background()); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reach := func(boundary string) {
			if self, _ := os.FindProcess(os.Getpid()); boundary == r.Header.Get("Kill") && self.Kill() == nil {
				select {}
			}
		}
		ctx := steprun.WithWatch(r.Context(), func(b steprun.Boundary) bool { reach(fmt.Sprint(b.Place, " ", b.Moment)); return false })
		id := r.Header.Get("Account")
		account, err := a.subscribe.Call(ctx, operation.Request{ID: chain.Of(id, "signup"), Entry: id},
			Signup{Email: id + "@example.com", Card: "token_" + id, Plan: "monthly"})
		if reach(beforeReply); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(account)
	}))
}

type instance struct {
	*servers.Process
	url string
}

func startInstance(t *testing.T, db *mongo.Database, provider *fakePayments) instance {
	cmd, err := servers.Self("INSTANCE_MONGODB="+oncetest.URI(t), "INSTANCE_DATABASE="+db.Name(), "INSTANCE_PROVIDER="+provider.URL)
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	process, err := servers.StartProcess(cmd)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	lines := bufio.NewScanner(out)
	require.True(t, lines.Scan(), "the instance did not start")
	return instance{process, "http://" + lines.Text()}
}

func (i instance) subscribe(ctx context.Context, id, killAt string) (account Account, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, i.url, nil)
	if err != nil {
		return account, err
	}
	request.Header = http.Header{"Account": {id}, "Kill": {killAt}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return account, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return account, fmt.Errorf("%s: %s", id, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&account)
	return account, err
}

func TestAKillAtAnyBoundaryLeavesOneOfEachEffect(t *testing.T) {
	t.Parallel()
	db, provider := oncetest.Database(t), startFakePayments()
	t.Cleanup(provider.Close)
	survivor := startInstance(t, db, provider)
	boundaries := []string{beforeReply}
	for place := 1; place <= 3; place++ {
		for _, moment := range []steprun.Moment{steprun.BeforeRecord, steprun.BeforeSend, steprun.AfterSend, steprun.AfterAnswer} {
			boundaries = append(boundaries, fmt.Sprint(place, " ", moment))
		}
	}
	kill := func(id, at string) {
		victim := startInstance(t, db, provider)
		_, err := victim.subscribe(t.Context(), id, at)
		require.ErrorAs(t, err, new(net.Error), at)
		require.Error(t, victim.Wait(), at)
	}
	replies, sealed := map[string]func() (Account, error){}, 0
	for i, at := range boundaries {
		id := fmt.Sprint("account-", i)
		kill(id, at)
		sealed += requireNothingInClear(t, db)
		retry := sync.OnceValues(func() (Account, error) { return survivor.subscribe(t.Context(), id, "") })
		replies[id] = retry
		go func() { _, _ = retry() }()
	}
	require.Positive(t, sealed, "no step record was ever looked at")

	// This caller does not come back until the service has finished its run.
	kill("deserted", fmt.Sprint(2, " ", steprun.AfterSend))
	accounts := db.Collection("billing_accounts")
	require.Eventually(t, func() bool { return accounts.FindOne(t.Context(), bson.M{"_id": "deserted"}).Err() == nil }, 2*time.Minute, 50*time.Millisecond)
	replies["deserted"] = func() (Account, error) { return survivor.subscribe(t.Context(), "deserted", "") }

	subscriptions := map[string]bool{}
	for id, reply := range replies {
		account, err := reply()
		require.NoError(t, err)
		stored, err := accounts.FindOne(t.Context(), bson.M{"_id": id}).Raw()
		require.NoError(t, err)
		require.EqualValues(t, 1, stored.Lookup("VERSION").AsInt64())
		require.Equal(t, account.Subscription, stored.Lookup("subscription").StringValue())
		subscriptions[account.Subscription] = true
	}
	require.Len(t, subscriptions, len(replies))
	require.Len(t, provider.customers.Effects(), len(replies))
	require.Len(t, provider.cards.Effects(), len(replies))
	require.Len(t, provider.subscriptions.Effects(), len(replies))
	require.Zero(t, requireNothingInClear(t, db), "step records are left")
}

// requireNothingInClear looks through the whole database, and returns how many step records it saw.
// The plan and the subscription's id are the account's own, so only the step records must hide them.
func requireNothingInClear(t *testing.T, db *mongo.Database) (records int) {
	names, err := db.ListCollectionNames(t.Context(), bson.D{})
	require.NoError(t, err)
	for _, name := range names {
		cursor, err := db.Collection(name).Find(t.Context(), bson.D{})
		require.NoError(t, err)
		var docs []bson.Raw
		require.NoError(t, cursor.All(t.Context(), &docs))
		secrets := []string{"@example.com", "token_", "customer_", "method_"}
		if name == "billing_accounts_steps" {
			records, secrets = len(docs), append(secrets, "monthly", "subscription_")
		}
		for _, doc := range docs {
			for _, secret := range secrets {
				require.NotContains(t, string(doc), secret, name)
			}
		}
	}
	return records
}
