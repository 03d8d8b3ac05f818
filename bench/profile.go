package main

import (
	"bytes"
	"errors"
	"os"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// profiler joins the CPU profiles of separate rounds into one.
type profiler struct {
	rounds []*profile.Profile
}

func (p *profiler) during(work func()) error {
	var data bytes.Buffer
	if err := pprof.StartCPUProfile(&data); err != nil {
		return err
	}
	work()
	pprof.StopCPUProfile()
	round, err := profile.Parse(&data)
	if err == nil {
		p.rounds = append(p.rounds, round)
	}
	return err
}

func (p *profiler) write(path string) error {
	if len(p.rounds) == 0 {
		return errors.New("-cpuprofile: the product's side did not run")
	}
	merged, err := profile.Merge(p.rounds)
	if err != nil {
		return err
	}
	var data bytes.Buffer
	if err := merged.Write(&data); err != nil {
		return err
	}
	return os.WriteFile(path, data.Bytes(), 0o644)
}
