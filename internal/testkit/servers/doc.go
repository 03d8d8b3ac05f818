// Package servers runs real MongoDB and RabbitMQ servers, and other child processes, for tests, the benchmark and
// the fault suite.
//
// Servers listen on loopback, work in temporary folders and die with the process that started them, however it ends.
// They always come from local programs: one on PATH, or conda-forge's, which micromamba installs on first use.
package servers
