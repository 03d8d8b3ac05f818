// Package config imports nothing of Oncebox.
package config

import _ "embed"

//go:embed pots.yaml
var Manifest string
