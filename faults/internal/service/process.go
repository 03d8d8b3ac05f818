package service

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/rpc"
	"os"

	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/internal/testkit/servers"
)

// ConfigVariable holds a [Config] as JSON. A program that finds it set calls [Main].
const ConfigVariable = "ONCEBOX_FAULTS_SERVICE"

// pipes is a connection over a child's standard input and output.
type pipes struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipes) Close() error { return errors.Join(p.ReadCloser.Close(), p.WriteCloser.Close()) }

// Main runs an instance until its standard input ends.
func Main(ctx context.Context, encoded string) error {
	var config Config
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		return err
	}
	s, err := Start(ctx, config)
	if err != nil {
		return err
	}
	server := rpc.NewServer()
	if err := server.RegisterName("Service", remote{s}); err != nil {
		return err
	}
	server.ServeConn(pipes{os.Stdin, os.Stdout})
	return nil
}

// remote is a service in the form that net/rpc asks for.
type remote struct{ service *Service }

func (r remote) URL(_ bool, url *string) error {
	*url = r.service.endpoint.url
	return nil
}

func (r remote) Send(request Request, result *history.Result) error {
	*result = r.service.Send(request)
	return nil
}

// Process is an instance in a process of its own.
type Process struct {
	*servers.Process
	client   *rpc.Client
	endpoint endpoint
}

// Spawn runs this program again as an instance, and waits until that takes calls.
func Spawn(config Config) (*Process, error) {
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	cmd, err := servers.Self(ConfigVariable + "=" + string(encoded))
	if err != nil {
		return nil, err
	}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	child, err := servers.StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	p := &Process{Process: child, client: rpc.NewClient(pipes{out, in}), endpoint: endpoint{client: newHTTPClient()}}
	if err := p.client.Call("Service.URL", true, &p.endpoint.url); err != nil {
		p.Kill()
		return nil, errors.Join(errors.New(config.Name+" did not start"), child.Wait())
	}
	return p, nil
}

// Send makes a call. If the process dies first, the outcome is unknown.
func (p *Process) Send(request Request) (result history.Result) {
	if request.Kind.OverHTTP() {
		return p.endpoint.post(request)
	}
	if err := p.client.Call("Service.Send", request, &result); err != nil {
		return history.Result{Outcome: history.Unknown}
	}
	return result
}
