package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck"
)

// reportImports takes the file in which go vet describes a package, and returns
// one that asks for findings even if the package is the user's own and only imported.
// go vet would otherwise cache it as having none, and say so when it is next named.
func reportImports(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	var unit map[string]any
	if err := json.Unmarshal(text, &unit); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	module, _ := unit["ModulePath"].(string)
	version, _ := unit["ModuleVersion"].(string)
	if module == "" || version != "" || unit["VetxOnly"] != true {
		return path, nil
	}
	unit["VetxOnly"] = false
	if text, err = json.Marshal(unit); err != nil {
		return "", err
	}
	path += ".reporting.cfg" // in go vet's own temporary folder
	return path, os.WriteFile(path, text, 0o600)
}

// buildID digests this program and the module's YAML files. go vet reuses its
// findings until the Go files or the tool's id change, and knows nothing of
// manifests, so without them here it would go on reporting what an edit has fixed.
func buildID() ([]byte, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	binary, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	digest.Write(binary)
	root := stepcheck.ModuleRoot(folder)
	// What cannot be read here cannot be read as a manifest either, so errors are passed over.
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		if extension := filepath.Ext(path); extension == ".yaml" || extension == ".yml" {
			text, _ := os.ReadFile(path)
			fmt.Fprintf(digest, "%q %x\n", strings.TrimPrefix(path, root), sha256.Sum256(text))
		}
		return nil
	})
	return digest.Sum(nil), err
}
