package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/mongostore"
)

const (
	exitFinding     = 1
	exitTrouble     = 2
	exitInterrupted = 130

	codeUnauthorized = 13
)

// errFinding ends a command whose output already says what is wrong.
var errFinding = errors.New("there are findings")

// failure is an error as scripts see it.
type failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	exit    int
}

func (f *failure) Error() string { return f.Message }

func fail(code string, exit int, format string, args ...any) *failure {
	return &failure{Code: code, exit: exit, Message: withoutPasswords(fmt.Sprintf(format, args...))}
}

func usage(format string, args ...any) error { return fail("usage", exitTrouble, format, args...) }

func notFound(format string, args ...any) error {
	return fail("not_found", exitFinding, format, args...)
}

func classify(ctx context.Context, err error) *failure {
	if ctx.Err() != nil {
		return fail("interrupted", exitInterrupted, "interrupted")
	}
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	switch {
	case mongostore.HasCode(err, codeUnauthorized):
		// The server's own message goes on to quote the whole command.
		return fail("unauthorized", exitTrouble, "the MongoDB user is missing or lacks a privilege (inbox-inspect doctor names those for reading): %s", clip(err.Error(), 200))
	case mongo.IsNetworkError(err) || mongo.IsTimeout(err):
		return fail("connection", exitTrouble, "lost the connection to MongoDB: %v", err)
	}
	return fail("failed", exitTrouble, "%v", err)
}

// undecodable reports whether the server answered, with a document that does not fit its format.
func undecodable(err error) bool {
	_, ok := errors.AsType[*bson.DecodeError](err)
	return ok
}

// conclude reports how a command ended, and returns the exit code.
func (a *app) conclude(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	if errors.Is(err, errFinding) {
		return exitFinding
	}
	f := classify(ctx, err)
	a.report(f)
	return f.exit
}

func (a *app) report(f *failure) {
	if a.json {
		a.out.failJSON(f)
	}
	a.out.Flush()
	fmt.Fprintln(os.Stderr, "inbox-inspect:", escape(f.Message))
}

// Whatever follows the scheme of a URL with a user, a port or options may hold a password.
var guardedURL = regexp.MustCompile(`(\w:/+)[^\s"]*[:@?](.*@)?[^\s"]*`)

func withoutPasswords(message string) string { return guardedURL.ReplaceAllString(message, "$1...") }
