package wire

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An alarm sleeps on a timerfd, because Go's timers on Linux wake up to a millisecond late: too much for a
// delay of one millisecond each way. The zero value is ready.
type alarm struct {
	fd   int
	file *os.File
}

func (a *alarm) sleepUntil(ctx context.Context, due time.Time) {
	// Only the last stretch needs the precision, and only the rest is long enough to need cancelling.
	sleepUntil(ctx, due.Add(-5*time.Millisecond))
	if wait := time.Until(due); wait > 0 && ctx.Err() == nil && a.sleep(wait) != nil {
		sleepUntil(ctx, due)
	}
}

func (a *alarm) sleep(wait time.Duration) (err error) {
	if a.file == nil {
		if a.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err != nil {
			return err
		}
		a.file = os.NewFile(uintptr(a.fd), "alarm")
	}
	if err := unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wait))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err = a.file.Read(expirations[:])
	return err
}

func (a *alarm) close() {
	if a.file != nil {
		_ = a.file.Close()
	}
}
