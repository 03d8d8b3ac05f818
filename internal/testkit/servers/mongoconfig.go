package servers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	// MongoVersion is the version that is installed when no other is asked for and no mongod is on PATH.
	MongoVersion = "8.0.23"

	// MongoVersionVariable names the environment variable that picks another of conda-forge's versions.
	MongoVersionVariable = "ONCEBOX_MONGODB_VERSION"

	defaultCacheGB = 0.5
)

// MongoConfig describes a deployment. The zero value is the smallest one.
type MongoConfig struct {
	// Version is a conda-forge version such as "7.0.34". Empty means the one in ONCEBOX_MONGODB_VERSION, else the
	// mongod on PATH, else MongoVersion.
	Version string

	// Members is the size of the replica set, or of each shard. Zero means one.
	Members int

	// CacheGB is the size of each WiredTiger cache. Zero means 0.5.
	CacheGB float64

	// ElectionTimeout is how long members wait for a silent primary. Zero means MongoDB's ten seconds.
	ElectionTimeout time.Duration

	// Auth turns access control on, with a key file and a root user whose credentials are in the URI.
	// StartStandalone does not take it.
	Auth bool

	// Parameters are set on each mongod, over enableTestCommands=1 and ttlMonitorSleepSecs=1.
	Parameters map[string]string

	// Flags are added to each mongod's command line.
	Flags []string

	// Advertise, given the address where a member listens, returns the one by which other members and clients
	// reach it: a proxy's, to delay or cut their traffic. Nil means the same address.
	Advertise func(addr string) (string, error)
}

// ChosenMongoVersion returns the version that the environment asks for, if any.
func ChosenMongoVersion() string { return strings.TrimSpace(os.Getenv(MongoVersionVariable)) }

// program finds mongod or mongos.
func (c MongoConfig) program(ctx context.Context, name string) (string, error) {
	version := cmp.Or(c.Version, ChosenMongoVersion())
	if version == "" && OnPath("mongod") {
		return exec.LookPath(name) // a mongos from elsewhere might not match
	}
	bin, err := install(ctx, "mongodb", cmp.Or(version, MongoVersion))
	return filepath.Join(bin, name), err
}

// OnPath reports whether a program is on PATH.
func OnPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func (c MongoConfig) mongodFlags() []string {
	flags := []string{"--dbpath", ".", "--wiredTigerCacheSizeGB", fmt.Sprint(cmp.Or(c.CacheGB, defaultCacheGB))}
	parameters := map[string]string{"enableTestCommands": "1", "ttlMonitorSleepSecs": "1"}
	maps.Copy(parameters, c.Parameters)
	for name, value := range parameters {
		flags = append(flags, "--setParameter", name+"="+value)
	}
	return append(flags, c.Flags...)
}
