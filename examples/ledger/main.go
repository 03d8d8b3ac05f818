// Ledger is a small service that keeps accounts and their journal. Any number of
// instances may share a database; see README.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

// stopTimeout bounds each stage of a shutdown.
const stopTimeout = 10 * time.Second

func main() {
	flags := flag.NewFlagSet("ledger", flag.ExitOnError)
	listen := flags.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), "Usage: ledger [-listen address]\n\n"+
			"MONGODB_URI names the replica set, with the database in its path; without it a temporary one is started.\n"+
			"AMQP_URL sends events through RabbitMQ; without it they stay in the process.\n\n")
		flags.PrintDefaults()
	}
	if _ = flags.Parse(os.Args[1:]); flags.NArg() > 0 {
		flags.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, *listen); err != nil {
		fmt.Fprintln(os.Stderr, "ledger:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, address string) (err error) {
	log := zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr, NoColor: true, TimeFormat: time.TimeOnly}).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	finish := func(stop func(context.Context) error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
		defer cancel()
		err = errors.Join(err, stop(ctx))
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	exporter, err := prometheus.New()
	if err != nil {
		return err
	}
	db, disconnect, err := connect(ctx, log)
	if err != nil {
		return err
	}
	defer finish(disconnect)

	l, err := newLedger(db, operation.Config{Logger: log, Metrics: metric.NewMeterProvider(metric.WithReader(exporter))})
	if err != nil {
		return err
	}
	defer finish(l.stop)
	routes, routesErr := l.routes(promhttp.Handler())
	events, eventsErr := newEvents(l, os.Getenv("AMQP_URL"))
	if err := errors.Join(routesErr, eventsErr); err != nil {
		return err
	}
	defer finish(events.stop)
	if err := l.start(ctx); err != nil {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, end := context.WithCancel(ctx)
	defer end()
	background.Go(func() { events.start(ctx, func(err error) { log.Warn().Err(err).Msg("events wait in the outbox") }) })

	server := &http.Server{Handler: routes, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: time.Minute}
	defer finish(server.Shutdown)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	fmt.Printf("listening on http://%s\n", listener.Addr())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

func connect(ctx context.Context, log zerolog.Logger) (db *mongo.Database, disconnect func(context.Context) error, err error) {
	uri := os.Getenv("MONGODB_URI")
	if uri == "" {
		log.Info().Msg("MONGODB_URI is not set: starting a MongoDB whose data goes when the ledger stops")
		server, err := oncetest.StartMongo(ctx)
		if err != nil {
			return nil, nil, err
		}
		db = server.NewDatabase()
		log.Info().Str("uri", server.URI).Str("database", db.Name()).Msg("MongoDB is ready")
		return db, func(context.Context) error { server.Stop(); return nil }, nil
	}
	parsed, err := connstring.ParseAndValidate(uri)
	if err != nil {
		return nil, nil, fmt.Errorf("MONGODB_URI: %w", err)
	}
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	if err != nil {
		return nil, nil, fmt.Errorf("MONGODB_URI: %w", err)
	}
	return client.Database(cmp.Or(parsed.Database, "ledger")), client.Disconnect, nil
}
