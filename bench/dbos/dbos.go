package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

func startDBOS(ctx context.Context) (*side, error) {
	server, err := startPostgres(ctx)
	if err != nil {
		return nil, err
	}
	app, err := dbos.NewContext(ctx, dbos.Config{
		AppName: "bench", DatabaseURL: server.url,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		server.stop()
		return nil, err
	}
	s := &side{stop: func() {
		_ = dbos.Shutdown(app, 5*time.Second) // the server and its data are about to go
		server.stop()
	}}
	workflow := func(ctx dbos.Context, in amount) (_ amount, err error) {
		for _, name := range stepNames {
			in, err = dbos.RunAsStep(ctx, func(context.Context) (amount, error) { return s.provider(in) }, dbos.WithStepName(name))
			if err != nil {
				break
			}
		}
		return in, err
	}
	dbos.RegisterWorkflow(app, workflow)
	s.run = func(_ context.Context, id string, in amount) (amount, error) {
		handle, err := dbos.RunWorkflow(app, workflow, in, dbos.WithWorkflowID(id))
		if err != nil {
			return amount{}, err
		}
		return handle.GetResult()
	}
	s.finished = func(ctx context.Context) (n int64, err error) {
		err = server.conn.QueryRow(ctx, `select count(*) from dbos.workflow_status where status = 'SUCCESS'`).Scan(&n)
		return n, err
	}
	var version string
	err = server.conn.QueryRow(ctx, `select split_part(current_setting('server_version'), ' ', 1)`).Scan(&version)
	if err = errors.Join(err, dbos.Launch(app)); err != nil {
		s.stop()
		return nil, err
	}
	s.name = "DBOS Transact, PostgreSQL " + version
	return s, nil
}
