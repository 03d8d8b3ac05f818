// Package service is the bank that the faults are aimed at. It uses Oncebox's
// public API with default settings, as a user's service would.
package service

import (
	"context"
	_ "embed"
	"errors"
	"net"
	"os"
	"time"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

// Where the bank keeps its entries.
const (
	Database = "faults"
	Accounts = "bank_accounts"
	Purses   = "purses"
	Wallets  = "wallets"
	Journal  = "bank_journal"
)

//go:embed accounts.toa.yaml
var accountsManifest []byte

// Config is what an instance needs to know.
type Config struct {
	// Name is the instance's application name in MongoDB.
	Name string
	URI  string
	// Routes maps the address of each MongoDB server to the one that this instance dials for it.
	Routes Routes
	// Provider is a URL, and StepKey seals what is recorded of the steps made there.
	Provider string
	StepKey  []byte
	// Broker is a URL. Without it, the instance leaves its events to the others.
	Broker string
	// Verbose logs warnings and errors.
	Verbose bool
}

// Routes is a dialer that sends each connection its own way.
type Routes map[string]string

// DialContext implements the driver's dialer.
func (r Routes) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, r[address])
}

// Service is one instance of the bank.
type Service struct {
	Client *mongo.Client

	accounts, apart *accounts
	purses          *purses
	wallets         *wallets
	endpoint        endpoint
}

// Start connects an instance.
func Start(ctx context.Context, config Config) (*Service, error) {
	declared, err := manifest.Parse(accountsManifest)
	if err != nil {
		return nil, err
	}
	client, err := mongo.Connect(options.Client().ApplyURI(config.URI).SetAppName(config.Name).SetDialer(config.Routes))
	if err != nil {
		return nil, err
	}
	log := zerolog.Nop()
	if config.Verbose {
		log = zerolog.New(os.Stderr).Level(zerolog.WarnLevel).With().Timestamp().Str("instance", config.Name).Logger()
	}
	db := client.Database(Database)
	bind := func() *accounts {
		component := operation.NewComponent(db, declared, operation.Config{Logger: log, Steps: step.Config{Keys: [][]byte{config.StepKey}}})
		return bindAccounts(component, newPayments(config.Provider, config.Name))
	}
	s := &Service{
		Client:   client,
		accounts: bind(),
		apart:    bind(),
		purses:   &purses{collection: db.Collection(Purses)},
	}
	s.purses.box, err = inbox.Open(ctx, s.purses.collection, inbox.Config{Logger: log, Retention: 24 * time.Hour})
	if err := errors.Join(err, s.accounts.Start(ctx), s.apart.Start(ctx)); err != nil {
		return nil, err
	}
	s.wallets = &wallets{box: s.purses.box}
	if s.wallets.tracked, err = inbox.Track[Wallet](ctx, s.wallets.box, db.Collection(Wallets)); err != nil {
		return nil, err
	}
	if config.Broker != "" {
		err = s.startJournal(ctx, db, config.Broker, log)
	}
	return s, errors.Join(err, s.listen())
}
