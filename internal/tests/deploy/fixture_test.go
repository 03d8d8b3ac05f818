package deploy_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/outbox"
)

// The service's operations.
const (
	// deposit is a manifest transition of a pot, and creates the pot if it is the first.
	deposit = "deposit"
	// open is a manifest transition that creates a pot under a new id.
	open = "open"
	// pay is inbox.Once around the driver's update of a till.
	pay = "pay"
)

// hot is the pot, or the till, that all callers want.
const hot = "hot"

type call struct {
	Operation string
	ID        chain.ID
	Entry     string
	Cents     int64
}

func newCall(operation, entry string) call {
	return call{Operation: operation, ID: chain.New(), Entry: entry, Cents: 1 + mathrand.Int64N(1000)}
}

// receipt is a call's reply, and the payload of its event.
type receipt struct {
	Entry string
	// Balance and Calls are the entry's totals after the call.
	Balance, Calls int64
	// By is the version whose run of the handler was committed.
	By string
}

// deployment is one database, and all that its instances have answered and published.
type deployment struct {
	t         *testing.T
	db        *mongo.Database
	events    eventtest.Recorder
	eventsURL string

	mu      sync.Mutex
	replies map[call]receipt
}

func newDeployment(t *testing.T) *deployment {
	d := &deployment{t: t, db: server.Members[0].Client().Database("deploy_" + rand.Text()), replies: map[call]receipt{}}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var event outbox.Event
		// A relay that is killed may leave half a request. Its event is then published again.
		if json.NewDecoder(r.Body).Decode(&event) == nil {
			assert.NoError(t, d.events.Publish(r.Context(), event))
		}
	}))
	t.Cleanup(receiver.Close)
	d.eventsURL = receiver.URL
	return d
}

// instance is a process of the service.
type instance struct {
	*servers.Process
	version, url string
	client       *http.Client
}

// start runs an instance until the test ends.
func (d *deployment) start(version, mongoURI string, relays bool) *instance {
	cmd := exec.Command(filepath.Join(programs, version), "-name", version, "-mongodb", mongoURI, "-database", d.db.Name())
	if relays {
		cmd.Args = append(cmd.Args, "-events", d.eventsURL)
	}
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	require.NoError(d.t, err)
	process, err := servers.StartProcess(cmd)
	require.NoError(d.t, err)
	d.t.Cleanup(process.Kill)
	lines := bufio.NewScanner(out)
	require.True(d.t, lines.Scan(), "the %s version did not start", version)
	client := &http.Client{Timeout: eventtest.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	return &instance{Process: process, version: version, url: "http://" + lines.Text(), client: client}
}

// send makes a call and keeps its reply. It fails if the call has had another reply before.
func (d *deployment) send(ctx context.Context, to *instance, c call) error {
	reply, err := to.post(ctx, c)
	if err != nil {
		return fmt.Errorf("%+v to the %s version: %w", c, to.version, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if first, answered := d.replies[c]; answered && reply != first {
		return fmt.Errorf("%+v got %+v, and then %+v from the %s version", c, first, reply, to.version)
	}
	d.replies[c] = reply
	return nil
}

func (d *deployment) replyTo(c call) receipt {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.replies[c]
}

func (i *instance) post(ctx context.Context, c call) (reply receipt, err error) {
	body, err := json.Marshal(c)
	if err != nil {
		return reply, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, i.url, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	response, err := i.client.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return reply, err
	}
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	}
	err = json.Unmarshal(body, &reply)
	return reply, err
}
