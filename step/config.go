package step

import "time"

// Config configures the steps of a component, as operation.Config.Steps. Only Keys is required.
type Config struct {
	// Keys seal what is recorded. Each is 32 random bytes; the first seals, and any opens.
	Keys [][]byte

	// Application and Environment keep apart the keys of deployments that share
	// an account at a provider. Application defaults to the database's name.
	Application, Environment string

	// ResumeAfter is how long a run is left to its caller before the service
	// tries to finish it. Zero means 30 seconds.
	ResumeAfter time.Duration
	// SweepEvery is the pause between passes over the records. Zero means five
	// seconds. If it is negative, passes are left to Component.SweepSteps.
	SweepEvery time.Duration

	// OnAlert, if set, is called for a run that has been unfinished for a day:
	// once, on one instance. The alert is also logged and counted.
	OnAlert func(Alert)
}

// Alert names a run that has been unfinished for a day.
type Alert struct {
	// ID is the call's identity.
	ID, Operation, State string
	Started              time.Time
}
