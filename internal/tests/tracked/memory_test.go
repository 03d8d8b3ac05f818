package tracked_test

import (
	"bytes"
	"os"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/oncetest"
)

const (
	// heapLimit is what a process may hold, garbage included, however many calls wait for large documents.
	heapLimit = 256 * mebibyte

	// childVariable makes the test binary run [TestMemoryStaysBounded]'s calls on the database that it names.
	childVariable = "ONCEBOX_TEST_MEMORY_DATABASE"

	// awaited is how many calls must commit while the heap is watched. Any others wait all that time, and are then cancelled.
	awaited = 400
)

// Each case makes its calls in a child process, whose heap no other test shares.
func TestMemoryStaysBounded(t *testing.T) {
	for name, c := range map[string]struct{ documents, calls int }{
		"one large document":   {1, 8000},
		"many large documents": {awaited, awaited},
	} {
		for way, byManifest := range ways {
			t.Run(name+"/"+way, func(t *testing.T) {
				ids := names("large", c.documents)
				if database, isChild := os.LookupEnv(childVariable); isChild {
					measureCalls(t, newBank(t, oncetest.Database(t).Client().Database(database), byManifest), ids, c.calls)
					return
				}
				b := newBank(t, oncetest.Database(t), byManifest)
				for _, id := range ids {
					document := b.document(id, 0)
					document["owner"] = strings.Repeat("x", mebibyte)
					insert(t, b.plain, document)
				}
				runInChild(t, childVariable+"="+b.db.Name(), "MONGODB_URI="+oncetest.URI(t))
				require.GreaterOrEqual(t, b.stored(ids[0]).Balance, int64(awaited/c.documents))
			})
		}
	}
}

// runInChild runs the current test again in a new process.
func runInChild(t *testing.T, env ...string) {
	command, err := servers.Self(env...)
	require.NoError(t, err)
	var output bytes.Buffer
	command.Args = append(command.Args, "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	command.Stdout, command.Stderr = &output, &output
	child, err := servers.StartProcess(command)
	require.NoError(t, err)
	defer child.Kill()
	err = child.Wait()
	t.Log(output.String())
	require.NoError(t, err)
}

func measureCalls(t *testing.T, b *bank, ids []string, calls int) {
	call := b.instance()
	var peak, peakLive uint64
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}
	stop := keepBusy(t, 1, func(int) error {
		metrics.Read(samples)
		peak, peakLive = max(peak, samples[0].Value.Uint64()), max(peakLive, samples[1].Value.Uint64())
		time.Sleep(time.Millisecond)
		return nil
	})
	ended := make(chan error, calls)
	for i := range calls {
		go func() { ended <- errorOf(call(addOne, ids[i%len(ids)])) }()
	}
	errs := make([]error, awaited)
	for i := range errs {
		errs[i] = <-ended
	}
	stop()
	t.Logf("the heap reached %d MiB, and its live part %d MiB", peak/mebibyte, peakLive/mebibyte)
	allSucceed(t, errs)
	require.Greater(t, peak, uint64(mebibyte))
	require.Less(t, peak, uint64(heapLimit))
}
