package main

import (
	"net/url"
	"os"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestWithNoBroker(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	one, two := s.start(), s.start()
	showOneEffect(one, two)
	showOneReversal(one, two)

	require.Equal(t, []int64{2}, []int64{one.lines("/accounts/r/journal?after=1&limit=1")[0].Sequence})
	one.want(one.get("/metrics"), 200, `outcome="committed"`)
	one.want(one.get("/"), 200, "/accounts/{id}/charges")
	one.want(one.send("OPTIONS", "/accounts/a/charges", "", "", ""), 200, `"once":true`)

	process, err := os.FindProcess(one.PID())
	require.NoError(t, err)
	require.NoError(t, process.Signal(syscall.SIGTERM))
	require.NoError(t, one.Wait())
	two.want(two.post("/accounts/a/deposits", "after", `{"cents":1}`), 200, "")
	two.awaitJournal("a", 4)
}

// showOneEffect leaves account a with three lines.
func showOneEffect(instances ...instance) {
	first := instances[0]
	var calls sync.WaitGroup
	answers := make([]answer, 20)
	for n := range answers {
		calls.Go(func() { answers[n] = instances[n%len(instances)].post("/accounts/a/deposits", "k", `{"cents":500}`) })
	}
	calls.Wait()
	counts := map[answer]int{}
	for _, a := range answers {
		counts[a]++
	}
	require.Equal(first, map[answer]int{{200, `{"balance":500}`, false}: 1, {200, `{"balance":500}`, true}: 19}, counts)

	first.want(first.send("POST", "/accounts/a/deposits", "another", "k", `{"cents":500}`), 200, `{"balance":1000}`)
	first.want(first.post("/accounts/a/charges", "k", `{"cents":1001}`), 422, `"code":"INSUFFICIENT_FUNDS"`)
	for _, i := range instances {
		i.want(i.post("/accounts/a/charges", "k", `{"cents":300}`), 200, `{"balance":700}`)
	}
	first.want(first.get("/accounts/a"), 200, `{"balance":700}`)
	require.Equal(first, movement{Account: "a", Sequence: 3, Kind: kindCharge, Cents: 300, Balance: 700}, first.awaitJournal("a", 3)[2].movement)
}

func showOneReversal(instances ...instance) {
	first := instances[0]
	first.want(first.post("/accounts/r/deposits", "k", `{"cents":500}`), 200, "")
	first.want(first.post("/accounts/r/charges", "k", `{"cents":200}`), 200, "")
	before := first.awaitJournal("r", 2)
	first.want(first.post("/journal/"+before[0].ID+"/reversal", "k", ""), 422, "NOT_A_CHARGE")
	first.want(first.post("/journal/none/reversal", "k", ""), 404, "")

	path := "/journal/" + before[1].ID + "/reversal"
	var calls sync.WaitGroup
	answers := make([]answer, 10)
	for n := range answers {
		calls.Go(func() { answers[n] = instances[n%len(instances)].post(path, strconv.Itoa(n), "") })
	}
	calls.Wait()
	granted := 0
	for n, a := range answers {
		if a.status != 202 {
			first.want(a, 422, "ALREADY_REVERSED")
			continue
		}
		granted++
		require.Equal(first, answer{202, a.body, true}, first.post(path, strconv.Itoa(n), ""))
	}
	require.Equal(first, 1, granted)
	after := first.awaitJournal("r", 3)
	require.Equal(first, before, after[:2])
	require.Equal(first, movement{Account: "r", Sequence: 3, Kind: kindReversal, Cents: 200, Balance: 500, Reverses: before[1].ID}, after[2].movement)
	first.want(first.get("/accounts/r"), 200, `{"balance":500}`)
}

func TestBadInputIsRefusedAndOddIdsAreKept(t *testing.T) {
	t.Parallel()
	i := newSite(t, "").start()
	for _, cents := range []string{"0", "-1", "1.5", "1000000000001", "9223372036854775808", "1e400", `"5"`, "null"} {
		i.want(i.post("/accounts/a/deposits", "k", `{"cents":`+cents+`}`), 400, "cents")
	}
	i.want(i.post("/accounts/a/deposits", "k", "cents=5"), 400, "JSON")
	i.want(i.post("/accounts/a/deposits", "", `{"cents":5}`), 400, "Idempotency-Key")
	i.want(i.send("POST", "/accounts/a/deposits", "", "k", `{"cents":5}`), 401, "")
	i.want(i.post("/accounts/a/charges", "k", `{"cents":5}`), 422, "INSUFFICIENT_FUNDS")
	i.want(i.get("/accounts/a"), 404, "")
	i.want(i.get("/accounts/a/journal"), 200, "[]")
	i.want(i.get("/accounts/a/journal?limit=0"), 400, "limit")
	showOddIds(i)

	_, err := i.db.Collection("ledger_accounts").InsertOne(t.Context(), bson.M{"_id": "full", "VERSION": 1, "balance": maxBalance - 1})
	require.NoError(t, err)
	i.want(i.post("/accounts/full/deposits", "k", `{"cents":2}`), 422, "BALANCE_LIMIT")
	i.want(i.post("/accounts/full/deposits", "k", `{"cents":1}`), 200, "9007199254740991")
}

func showOddIds(i instance) {
	for _, id := range []string{"$where", "a.b/c d", "é😀", "<b>", "a\x00b", `{"$ne":1}`, string(make([]byte, 1024))} {
		i.want(i.post("/accounts/"+url.PathEscape(id)+"/deposits", "k", `{"cents":5}`), 200, `{"balance":5}`)
		require.Equal(i, id, i.awaitJournal(url.PathEscape(id), 1)[0].Account)
	}
}
