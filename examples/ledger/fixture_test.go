package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/oncetest"
)

// childVariable makes the test binary the ledger itself.
const childVariable = "ONCEBOX_TEST_LEDGER"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		main()
		return
	}
	m.Run()
}

// site is a database, and the broker if there is one, that instances share.
type site struct {
	*testing.T
	db      *mongo.Database
	amqpURL string
}

func newSite(t *testing.T, amqpURL string) site { return site{t, oncetest.Database(t), amqpURL} }

// instance is a ledger in a process of its own.
type instance struct {
	site
	*servers.Process
	url string
}

func (s site) start() instance { return s.startOn(oncetest.URI(s)) }

func (s site) startOn(server string) instance {
	uri, err := url.Parse(server)
	require.NoError(s, err)
	uri.Path = "/" + s.db.Name()
	command, err := servers.Self(childVariable+"=1", "MONGODB_URI="+uri.String(), "AMQP_URL="+s.amqpURL)
	require.NoError(s, err)
	command.Args, command.Dir, command.Stderr = []string{"ledger", "-listen", "127.0.0.1:0"}, s.TempDir(), s.Output()
	output, err := command.StdoutPipe()
	require.NoError(s, err)
	process, err := servers.StartProcess(command)
	require.NoError(s, err)
	s.Cleanup(process.Kill)
	said, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(s, err)
	return instance{s, process, strings.TrimSpace(strings.TrimPrefix(said, "listening on "))}
}

func (s site) outbox() event.Store { return event.Open(s.db, "ledger_accounts"+event.Suffix) }

func (s site) unpublished() int64 {
	backlog, err := s.outbox().Backlog(s.Context())
	require.NoError(s, err)
	return backlog.Pending
}

// answer has status 0 if none came.
type answer struct {
	status   int
	body     string
	replayed bool
}

// send types its body as curl -d does.
func (i instance) send(method, path, caller, key, body string) answer {
	r, err := http.NewRequestWithContext(i.Context(), method, i.url+path, strings.NewReader(body))
	if err != nil {
		return answer{body: err.Error()}
	}
	r.Header = http.Header{"Authorization": {"Bearer " + caller}, "Idempotency-Key": {key}, "Content-Type": {"application/x-www-form-urlencoded"}}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{response.StatusCode, string(text), response.Header.Get("Idempotent-Replayed") == "true"}
}

func (i instance) post(path, key, body string) answer { return i.send("POST", path, "shop", key, body) }
func (i instance) get(path string) answer             { return i.send("GET", path, "", "", "") }

func (i instance) want(a answer, status int, part string) {
	i.Helper()
	require.Equal(i, status, a.status, a.body)
	require.Contains(i, a.body, part)
}

func (i instance) lines(path string) (lines []line) {
	a := i.get(path)
	i.want(a, 200, "[")
	require.NoError(i, json.Unmarshal([]byte(a.body), &lines))
	return lines
}

// awaitJournal waits for an account's nth movement. An account's events keep their
// order, so a repeat of any earlier one has by then been dealt with.
func (i instance) awaitJournal(account string, n int) (lines []line) {
	i.Helper()
	eventtest.Await(i.T, "the journal of "+account, func() bool {
		lines = i.lines("/accounts/" + account + "/journal?limit=10000")
		return len(lines) > 0 && lines[len(lines)-1].Sequence >= int64(n)
	})
	require.Len(i, lines, n)
	for at, l := range lines {
		require.EqualValues(i, at+1, l.Sequence)
	}
	return lines
}
