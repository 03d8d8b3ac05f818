package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oncebox/oncebox/internal/mongostore"
)

type status string

const (
	passed status = "ok"
	failed status = "fail"
	// skipped is for what this user or this kind of server cannot tell. It is no finding.
	skipped status = "skip"
)

type finding struct {
	Check      string `json:"check"`
	Collection string `json:"collection,omitempty"`
	Status     status `json:"status"`
	Message    string `json:"message"`
	Fix        string `json:"fix,omitempty"`
}

func pass(format string, args ...any) finding {
	return finding{Status: passed, Message: fmt.Sprintf(format, args...)}
}

func flaw(fix, format string, args ...any) finding {
	return finding{Status: failed, Message: fmt.Sprintf(format, args...), Fix: fix}
}

// refusal takes the library's own reason not to start. Each line of one ends in "; " and the fix.
func refusal(err error) finding {
	var messages, fixes []string
	for line := range strings.SplitSeq(err.Error(), "\n") {
		// The finding's status and heading already say this much.
		line = strings.TrimPrefix(line, mongostore.ErrNotKeyed.Error()+": ")
		if at := strings.LastIndex(line, "; "); at >= 0 {
			line, fixes = line[:at], append(fixes, line[at+2:])
		}
		messages = append(messages, line)
	}
	return flaw(strings.Join(fixes, "; "), "%s", strings.Join(messages, "; "))
}

// examination is one run of doctor.
type examination struct {
	catalog
	// service is whether the user is known to be the one that a service connects as.
	service  bool
	sharded  bool
	findings []finding
	err      error
}

func (a *app) doctorCommand() *cobra.Command {
	var e examination
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that the server and the inboxes can keep the guarantee",
		Args:  arguments(0, 0),
		RunE: a.catalogued(func(ctx context.Context, found catalog, _ []string) error {
			e.catalog = found
			if err := slowly("examining "+found.Database, func() error { return e.run(ctx) }); err != nil {
				return err
			}
			return a.printFindings(e.heading, e.findings)
		}),
	}
	cmd.Flags().BoolVar(&e.service, "service", false, "the user is a service's, so it must be able to write")
	return cmd
}

func (e *examination) run(ctx context.Context) error {
	e.check("transactions", "", func() (finding, error) { return e.transactions(ctx) })
	e.check("clock", "", func() (finding, error) { return e.clock(ctx) })
	e.check("ttl-monitor", "", func() (finding, error) { return e.ttlMonitor(ctx) })
	e.check("privileges", "", func() (finding, error) { return e.privileges(ctx) })
	if len(e.inboxes) == 0 {
		e.findings = append(e.findings, finding{Check: "inboxes", Status: skipped, Message: "database " + e.Database + " has no inbox that this user can see",
			Fix: "check the database's name; a service creates its inbox when it starts"})
	}
	for _, inbox := range e.inboxes {
		e.examineInbox(ctx, inbox)
	}
	for _, outbox := range e.outboxes {
		e.examineOutbox(ctx, outbox)
	}
	for _, records := range e.runs {
		e.examineRuns(ctx, records)
	}
	return e.err
}

// check does nothing once the server has failed to answer.
func (e *examination) check(name, collection string, examine func() (finding, error)) {
	if e.err != nil {
		return
	}
	f, err := examine()
	if mongostore.HasCode(err, codeUnauthorized) {
		f, err = finding{Status: skipped, Message: "this user may not look", Fix: "grant what the privileges check names"}, nil
	} else if undecodable(err) {
		f, err = flaw("mend or remove the document", "a document is damaged: %v", err), nil
	}
	f.Check, f.Collection = name, collection
	e.findings, e.err = append(e.findings, f), err
}

func (a *app) printFindings(h heading, findings []finding) error {
	tally := map[status]int{}
	for _, f := range findings {
		tally[f.Status]++
	}
	var verdict error
	if tally[failed] > 0 {
		verdict = errFinding
	}
	if a.json {
		return cmp.Or(a.out.json(struct {
			heading
			Healthy bool      `json:"healthy"`
			Checks  []finding `json:"checks"`
		}{h, verdict == nil, findings}), verdict)
	}
	const labelWidth = 20
	a.out.line(bold, "Database %s", h.Database)
	section := ""
	for _, f := range findings {
		if f.Collection != section {
			section = f.Collection
			a.out.blank()
			a.out.line(bold, "%s", section)
		}
		look, word := map[status]style{passed: green, failed: red, skipped: yellow}[f.Status], string(f.Status)
		if f.Status == failed {
			word = "FAIL"
		}
		a.out.labelled(look, fmt.Sprintf("  %-4s %s", word, f.Check), labelWidth, f.Message)
		if f.Fix != "" {
			// Not wrapped, so that a command in it can be copied.
			a.out.line(plain, "%*s fix: %s", labelWidth, "", f.Fix)
		}
	}
	a.out.blank()
	a.out.line(plain, "%s, %d passed, %d skipped.", count(tally[failed], "problem"), tally[passed], tally[skipped])
	return verdict
}
