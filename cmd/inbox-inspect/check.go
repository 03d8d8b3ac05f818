package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/manifest"
)

// checked is the verdict on one file.
type checked struct {
	File       string      `json:"file"`
	Kind       string      `json:"kind"`
	Valid      bool        `json:"valid"`
	Name       string      `json:"name,omitempty"`
	Problems   []problem   `json:"problems"`
	Operations []operation `json:"operations,omitempty"`

	manifest *manifest.Manifest
}

type problem struct {
	File      string `json:"file"`
	Line      int    `json:"line,omitempty"`
	Operation string `json:"operation,omitempty"`
	Message   string `json:"message"`
}

type operation struct {
	Name          string `json:"name"`
	Once          bool   `json:"once"`
	WindowSeconds int64  `json:"windowSeconds,omitempty"`
	Source        string `json:"source,omitempty"`
}

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check PATH...",
		Short: "Check manifests and contexts, and print each operation's window",
		Long: `Check manifests and contexts, and print each operation's window.

A folder is searched for manifest.toa.yaml and context.toa.yaml. No database is used.`,
		Example: "  inbox-inspect check . --env production",
		Args:    arguments(1, math.MaxInt),
		RunE:    func(_ *cobra.Command, paths []string) error { return a.check(paths) },
	}
}

func (a *app) check(paths []string) error {
	manifests, contexts, err := findDeclarations(paths, a.target.context)
	if err != nil {
		return err
	}
	if a.target.environment != "" && len(contexts) == 0 {
		return errNoContext
	}
	answer := struct {
		Valid bool      `json:"valid"`
		Files []checked `json:"files"`
	}{}
	loaded := map[string]*manifest.Context{}
	for _, file := range contexts {
		loaded[file], err = manifest.LoadContext(file, a.target.environment)
		verdict := judge(file, "context", err)
		if err == nil {
			verdict.Name = loaded[file].Name
		}
		answer.Files = append(answer.Files, verdict)
	}
	for _, file := range manifests {
		governing, err := governingContext(file, contexts, a.target.context)
		if err != nil {
			return err
		}
		answer.Files = append(answer.Files, checkManifest(file, governing, loaded[governing]))
	}

	checkReceivers(answer.Files)

	invalid := 0
	for _, file := range answer.Files {
		if !file.Valid {
			invalid++
		}
	}
	var verdict error
	if answer.Valid = invalid == 0; !answer.Valid {
		verdict = errFinding
	}
	if a.json {
		return cmp.Or(a.out.json(answer), verdict)
	}
	for _, file := range answer.Files {
		file.print(a.out)
	}
	a.out.blank()
	a.out.line(plain, "%s checked, %d with problems.", count(len(answer.Files), "file"), invalid)
	return verdict
}

// checkManifest takes a nil deployment if there is no context, or if contextFile is invalid.
func checkManifest(file, contextFile string, deployment *manifest.Context) checked {
	m, err := manifest.Load(file)
	var shared record.Window
	if err == nil {
		shared, err = record.WindowOfDeployment(0, deployment)
	}
	verdict := judge(file, "manifest", err)
	if err != nil {
		return verdict
	}
	if contextFile != "" && deployment == nil {
		shared = record.Window{Source: "unknown until " + contextFile + " is valid"}
	}
	verdict.Name, verdict.manifest = m.ID(), m
	for _, name := range slices.Sorted(maps.Keys(m.Operations)) {
		o := operation{Name: name, Once: m.Operations[name].Once}
		if o.Once {
			own := shared.For(m.Operations[name], m.File)
			o.WindowSeconds, o.Source = int64(own.Duration.Seconds()), own.Source
		}
		verdict.Operations = append(verdict.Operations, o)
	}
	return verdict
}

// checkReceivers finds the receivers that wait for an event which another of the manifests does not emit.
func checkReceivers(files []checked) {
	for i := range files {
		file := &files[i]
		for _, sender := range files {
			if file.manifest == nil || sender.manifest == nil {
				continue
			}
			for _, label := range slices.Sorted(maps.Keys(file.manifest.Receivers)) {
				if err := sender.manifest.CheckAwaited(label); err != nil {
					file.Valid, file.Problems = false, append(file.Problems, problem{File: file.File, Message: err.Error()})
				}
			}
		}
	}
}

func judge(file, kind string, err error) checked {
	verdict := checked{File: file, Kind: kind, Valid: err == nil, Problems: []problem{}}
	if listed, ok := errors.AsType[*manifest.Error](err); ok {
		for _, p := range listed.Problems {
			verdict.Problems = append(verdict.Problems, problem{p.File, p.Line, p.Operation, withoutPasswords(p.Message)})
		}
		if listed.More {
			verdict.Problems = append(verdict.Problems, problem{File: file, Message: "there are more problems than these"})
		}
	} else if err != nil {
		verdict.Problems = append(verdict.Problems, problem{File: file, Message: withoutPasswords(err.Error())})
	}
	return verdict
}

func (c checked) print(out *screen) {
	if !c.Valid {
		out.labelled(red, "FAIL", 4, c.File)
		for _, p := range c.Problems {
			out.line(plain, "     %v", manifest.Problem(p))
		}
		return
	}
	out.labelled(green, "ok", 4, fmt.Sprintf("%s: %s %s", c.File, c.Kind, c.Name))
	windows := out.table("     ", column{title: "OPERATION"}, column{title: "WINDOW"}, column{title: "FROM"})
	for _, o := range c.Operations {
		switch {
		case !o.Once:
			windows.row(o.Name, missing, "not once: a duplicate runs again")
		case o.WindowSeconds == 0:
			windows.row(o.Name, "?", o.Source)
		default:
			windows.row(o.Name, fmt.Sprintf("%ds (%s)", o.WindowSeconds, span(time.Duration(o.WindowSeconds)*time.Second)), o.Source)
		}
	}
	windows.end()
}
