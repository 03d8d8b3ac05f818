package main

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	"github.com/shirou/gopsutil/v4/process"
)

const mebibyte = 1 << 20

func describeMachine() string {
	model, memory := "unknown processor", ""
	if processors, err := cpu.Info(); err == nil && len(processors) > 0 {
		model = processors[0].ModelName
	}
	if total, err := mem.VirtualMemory(); err == nil {
		memory = fmt.Sprintf(", %.0f GiB", float64(total.Total)/(1024*mebibyte))
	}
	return fmt.Sprintf("%s, %d cores shared with the servers%s, %s/%s, %s", model, runtime.NumCPU(), memory, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

func self() *process.Process { return &process.Process{Pid: int32(os.Getpid())} }

// processCPU is the time that this process, without the servers, has run. It is zero where the system does not say.
func processCPU() time.Duration {
	times, err := self().Times()
	if err != nil {
		return 0
	}
	return time.Duration((times.User + times.System) * float64(time.Second))
}
