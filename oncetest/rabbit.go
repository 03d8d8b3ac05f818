package oncetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/oncebox/oncebox/internal/testkit/servers"
)

// Rabbit is a RabbitMQ broker to test against.
type Rabbit struct {
	// URL is the address to dial, with credentials.
	URL string

	stop func()
}

// StartRabbit returns the first of these that is available:
//
//  1. the broker at AMQP_URL;
//  2. a new broker, run by the rabbitmq-server on PATH;
//  3. the same in Docker;
//  4. the same from conda-forge, which micromamba installs once into the user's cache folder.
//
// ctx bounds only the start.
func StartRabbit(ctx context.Context) (*Rabbit, error) {
	url, stop, err := findRabbit(ctx)
	if err != nil {
		return nil, fmt.Errorf("oncetest: start RabbitMQ: %w", err)
	}
	return &Rabbit{URL: url, stop: sync.OnceFunc(stop)}, nil
}

func findRabbit(ctx context.Context) (url string, stop func(), err error) {
	if url := strings.TrimSpace(os.Getenv("AMQP_URL")); url != "" {
		return url, func() {}, nil
	}
	if !servers.RabbitOnPath() && dockerRuns(ctx) {
		return rabbitInDocker(ctx)
	}
	broker, err := servers.StartRabbit(ctx)
	if errors.Is(err, servers.ErrNotInstalled) {
		err = fmt.Errorf("%w: install RabbitMQ (rabbitmq-server and epmd), Docker or micromamba, or set AMQP_URL", err)
	}
	if err != nil {
		return "", nil, err
	}
	return broker.URL, broker.Stop, nil
}

// Stop ends a broker that StartRabbit started, and removes its data. It leaves one given by AMQP_URL alone.
// It may be called again.
func (r *Rabbit) Stop() { r.stop() }
