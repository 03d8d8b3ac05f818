package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/record"
)

// request is what makes the identity of a call over HTTP.
type request struct{ key, caller, method, path string }

func (a *app) showCommand() *cobra.Command {
	var r request
	var id string
	cmd := &cobra.Command{
		Use:   "show [ID]",
		Short: "Show what a call answered, and when it is forgotten",
		Example: `  inbox-inspect show 0b9c24892e5f53e894d97aac4b147953
  inbox-inspect show --key 3f1c8a2e --caller u-17 --method POST --path /orders/`,
		Args: arguments(0, 1),
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			id, err = r.identity(args)
			return err
		},
		RunE: a.catalogued(func(ctx context.Context, found catalog, _ []string) error { return a.show(ctx, found, id) }),
	}
	cmd.Flags().StringVar(&r.key, "key", "", "the request's Idempotency-Key, instead of an ID")
	cmd.Flags().StringVar(&r.caller, "caller", "", "who sent the request; none on an anonymous route")
	cmd.Flags().StringVar(&r.method, "method", "", "the request's method")
	cmd.Flags().StringVar(&r.path, "path", "", "the request's path or URL, as it was sent")
	return cmd
}

func (r request) identity(args []string) (string, error) {
	switch {
	case len(args) == 1 && r == request{}:
		return args[0], nil
	case len(args) == 1:
		return "", usage("give either an ID or the request's --key, --caller, --method and --path, not both")
	case r.key == "" || r.method == "" || r.path == "":
		return "", usage("give an ID, or the request's --key, --method and --path, with --caller unless the route is anonymous")
	}
	path, _, _ := strings.Cut(r.path, "?")
	if !strings.HasPrefix(path, "/") {
		whole, err := url.ParseRequestURI(path)
		if err != nil {
			return "", usage("--path must start with /, or be a whole URL")
		}
		path = whole.EscapedPath()
	}
	// As in the header, a quoted key and a bare one are the same.
	if bare, err := strconv.Unquote(r.key); err == nil && r.key[0] == '"' {
		r.key = bare
	}
	return string(chain.OfRequest(r.caller, r.key, strings.ToUpper(r.method), path)), nil
}

func (a *app) show(ctx context.Context, found catalog, id string) error {
	// A caller may have used one identity for several components.
	var calls []call
	for _, inbox := range found.inboxes {
		doc, err := record.Find(ctx, inbox.Collection, id)
		if err != nil {
			return fmt.Errorf("read %s: %w", inbox.Name(), err)
		}
		if doc != nil {
			calls = append(calls, readCall(inbox, doc))
		}
	}
	// A call with no record may still have reached a provider.
	runs, err := findRuns(ctx, found, id)
	if err != nil {
		return err
	}
	if len(calls)+len(runs) == 0 {
		return notFound("call %q not found in %s of database %s: it never arrived, changed nothing, or has expired",
			id, count(len(found.inboxes), "inbox"), found.Database)
	}

	var verdict error
	if len(runs) > 0 || slices.ContainsFunc(calls, func(c call) bool { return c.damage != "" }) {
		verdict = errFinding
	}
	if a.json {
		return cmp.Or(a.out.json(struct {
			heading
			Records []any `json:"records"`
			Runs    []any `json:"runs"`
		}{found.heading, jsonOf(calls), jsonOf(runs)}), verdict)
	}
	for i, c := range calls {
		if c.describe(a.out, found.Now); i+1 < len(calls)+len(runs) {
			a.out.blank()
		}
	}
	for _, run := range runs {
		run.describe(a.out, found.Now)
	}
	return verdict
}

func jsonOf[T item](items []T) []any {
	values := make([]any, len(items))
	for i, item := range items {
		values[i] = item.json()
	}
	return values
}
