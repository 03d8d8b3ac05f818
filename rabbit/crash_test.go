package rabbit_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/rabbit"
)

// roleVariable makes the test binary a relay, which halts at each event as the role says.
const roleVariable = "ONCEBOX_TEST_RELAY"

const (
	beforePublish = "before publish"
	beforeMark    = "before mark"
	neverHalt     = "never"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		panic(relayInChild(role, os.Getenv("ONCEBOX_TEST_SITE")))
	}
	m.Run()
}

func relayInChild(role, name string) error {
	client, err := mongo.Connect(options.Client().ApplyURI(os.Getenv("MONGODB_URI")))
	publisher, urlErr := rabbit.NewPublisher(os.Getenv("AMQP_URL"), rabbit.PublisherConfig{Exchange: name})
	if err := errors.Join(err, urlErr); err != nil {
		return err
	}
	lease := 2 * time.Second
	if role == neverHalt {
		lease = eventtest.Patience
	}
	input := bufio.NewReader(os.Stdin)
	halt := func(at string) {
		if at == role {
			fmt.Println("halted")
			_, _ = input.ReadString('\n')
		}
	}
	relay, err := outbox.NewRelay(eventtest.NewPots(client.Database(name), operation.Config{}), outbox.PublisherFunc(func(ctx context.Context, event outbox.Event) error {
		halt(beforePublish)
		err := publisher.Publish(ctx, event)
		if err == nil {
			halt(beforeMark)
		}
		return err
	}), outbox.Config{Lease: lease})
	if err != nil {
		return err
	}
	if err := relay.Start(context.Background()); err != nil {
		return err
	}
	fmt.Println("started")
	<-time.After(time.Hour)
	return errors.New("the test never ended this relay")
}

// child is a relay in a process of its own.
type child struct {
	*servers.Process
	said   map[string]chan struct{}
	resume func()
}

func (s site) startChild(role string) child {
	command, err := servers.Self(roleVariable+"="+role, "ONCEBOX_TEST_SITE="+s.name, "MONGODB_URI="+oncetest.URI(s), "AMQP_URL="+s.url)
	require.NoError(s, err)
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	require.NoError(s, errors.Join(inputErr, outputErr))
	command.Stderr = os.Stderr
	c := child{said: map[string]chan struct{}{"started": make(chan struct{}, 99), "halted": make(chan struct{}, 99)}, resume: func() { input.Close() }}
	c.Process, err = servers.StartProcess(command)
	require.NoError(s, err)
	s.Cleanup(c.Kill)
	go func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			c.said[lines.Text()] <- struct{}{}
		}
	}()
	eventtest.Receive(s, c.said["started"])
	return c
}

func TestFiveRelayProcessesSendEachEventOnce(t *testing.T) {
	s := newSite(t)
	queue, channel := s.tap(nil)
	for range 5 {
		s.startChild(neverHalt)
	}
	pots := eventtest.StartPots(t, s.db)
	pots.PourMany(t, 20, 10)
	pots.AwaitBacklog(t, 0, 0)
	versions := map[any][]int{}
	for {
		message, found, err := channel.Get(queue, true)
		if require.NoError(t, err); !found {
			break
		}
		entry := message.Headers["oncebox-entry"]
		versions[entry] = append(versions[entry], int(message.Headers["oncebox-version"].(int64)))
	}
	for pot := range 20 {
		require.Equal(t, eventtest.UpTo(10), versions[strconv.Itoa(pot)])
	}
}

func TestAKilledRelayLosesAndRepeatsNoLine(t *testing.T) {
	t.Parallel()
	for role, sent := range map[string][]int64{beforePublish: {1, 2, 3}, beforeMark: {1, 1, 2, 3}} {
		t.Run(role, func(t *testing.T) {
			s := newSite(t)
			journal := s.journal(nil)
			s.consume(journal, rabbit.ConsumerConfig{})
			queue, channel := s.tap(nil)
			eventtest.StartPots(t, s.db).Pour(t, "a", "a")
			victim := s.startChild(role)
			eventtest.Receive(t, victim.said["halted"])
			victim.Kill()

			pots := s.relayedPots(outbox.Config{Lease: 10 * time.Second})
			pots.Pour(t, "a")
			journal.AwaitLines(t, "a", 1, 2, 3)
			ids := map[int64]string{}
			for _, version := range sent {
				message := s.take(channel, queue)
				require.Equal(t, version, message.Headers["oncebox-version"])
				if id, repeated := ids[version]; repeated {
					require.Equal(t, id, message.MessageId)
				}
				ids[version] = message.MessageId
			}
		})
	}
}

func TestAPausedRelayThatWakesOnlyRepeatsTheEventInItsHand(t *testing.T) {
	s := newSite(t)
	journal := s.journal(nil)
	s.consume(journal, rabbit.ConsumerConfig{})
	queue, channel := s.tap(nil)
	eventtest.StartPots(t, s.db).Pour(t, "a", "a", "a")
	sleeper := s.startChild(beforePublish)
	eventtest.Receive(t, sleeper.said["halted"])
	require.NoError(t, sleeper.Freeze())
	pots := s.relayedPots(outbox.Config{Lease: 10 * time.Second})
	pots.AwaitBacklog(t, 0, 0)

	require.NoError(t, sleeper.Thaw())
	sleeper.resume()
	for _, version := range []int64{1, 2, 3, 1} {
		require.Equal(t, version, s.take(channel, queue).Headers["oncebox-version"])
	}
	pots.Pour(t, "a")
	require.EqualValues(t, 4, s.take(channel, queue).Headers["oncebox-version"])
	journal.AwaitLines(t, "a", 1, 2, 3, 4)
}

func TestTheBrokerCrashesUnderLoadAndNothingIsLost(t *testing.T) {
	t.Parallel()
	broker, err := servers.StartRabbit(t.Context())
	require.NoError(t, err)
	t.Cleanup(broker.Stop)
	s := siteAt(t, broker.URL)
	var noted atomic.Int64
	journal := s.journal(func(context.Context, eventtest.Poured) error { noted.Add(1); return nil })
	s.consume(journal, rabbit.ConsumerConfig{})
	pots := s.relayedPots(outbox.Config{Backoff: []time.Duration{}})

	const entries = 16
	var rounds atomic.Int64
	stop := make(chan struct{})
	var load sync.WaitGroup
	load.Go(func() {
		for ; ; rounds.Add(1) {
			select {
			case <-stop:
				return
			default:
				pots.PourMany(t, entries, 1)
			}
		}
	})
	finish := sync.OnceFunc(func() { close(stop); load.Wait() })
	defer finish()
	eventtest.Await(t, "traffic", func() bool { return noted.Load() > 10*entries })
	broker.Kill()
	before := rounds.Load()
	eventtest.Await(t, "calls while the broker is down", func() bool { return rounds.Load() > before+5 })
	finish() // so that the backlog does not depend on how long the broker takes to start
	require.NoError(t, broker.Restart(t.Context()))
	const afterwards = 5
	pots.PourMany(t, entries, afterwards)

	pots.AwaitBacklog(t, 0, 0)
	for pot := range entries {
		journal.AwaitLines(t, strconv.Itoa(pot), eventtest.UpTo(int(rounds.Load())+afterwards)...)
	}
}
