package servers

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// mongoReady is what mongod and mongos log once they listen.
const mongoReady = "Waiting for connections"

// probeTimeout is how long a member has to say what it is. A dead or frozen one never does.
const probeTimeout = time.Second

// Member is one mongod or mongos.
type Member struct {
	*node

	// Addr is the host and port where the member listens.
	Addr string

	advertised string
	client     *mongo.Client
}

// Client is connected to this member alone, as root if there is access control. Stop disconnects it.
func (m *Member) Client() *mongo.Client { return m.client }

// startMember runs program with flags, and with access control if there is a key.
func startMember(ctx context.Context, program, key string, flags []string) (*Member, error) {
	m := &Member{}
	var err error
	m.node, err = startNode(ctx, "mongodb", mongoReady, func(dir string) (func() *exec.Cmd, error) {
		port, err := freePort()
		if err != nil {
			return nil, err
		}
		m.Addr = net.JoinHostPort(loopback, port)
		args := append(listenFlags(port), flags...)
		if key != "" {
			keyFile := filepath.Join(dir, "keyfile")
			args = append(args, "--keyFile", keyFile)
			err = os.WriteFile(keyFile, []byte(key), 0o600)
		}
		return func() *exec.Cmd { return exec.Command(program, args...) }, err
	})
	if err != nil {
		return nil, err
	}
	m.advertised = m.Addr
	if err := m.connect(options.Client()); err != nil {
		m.stop()
		return nil, err
	}
	return m, nil
}

func listenFlags(port string) []string {
	flags := []string{"--bind_ip", loopback, "--port", port}
	if runtime.GOOS != "windows" {
		flags = append(flags, "--nounixsocket")
	}
	return flags
}

func (m *Member) connect(opts *options.ClientOptions) (err error) {
	m.disconnect()
	m.client, err = mongo.Connect(opts.SetHosts([]string{m.Addr}).SetDirect(true))
	return err
}

func (m *Member) disconnect() {
	if m.client == nil {
		return
	}
	// With a live context the driver would wait for a dead server, to end its sessions there.
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = m.client.Disconnect(ctx)
}

func (m *Member) stop() {
	m.disconnect()
	m.node.stop()
}

func (m *Member) admin(ctx context.Context, command bson.D) *mongo.SingleResult {
	return m.client.Database("admin").RunCommand(ctx, command)
}

type role struct {
	Primary   bool `bson:"isWritablePrimary"`
	Secondary bool `bson:"secondary"`
}

func (m *Member) role(ctx context.Context) (role, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var r role
	err := m.admin(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&r)
	return r, err
}
