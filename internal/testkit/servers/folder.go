package servers

import (
	"fmt"
	"os"
	"sync"
)

// A folder is a temporary folder that is removed when we die, after the processes started with its hold.
type folder struct {
	path   string
	hold   *os.File
	remove func() // call it only once those processes are gone: it waits for them
}

func newFolder(name string) (*folder, error) {
	path, err := os.MkdirTemp("", "oncebox-"+name+"-")
	if err != nil {
		return nil, fmt.Errorf("make a folder for %s: %w", name, err)
	}
	hold, remove, err := guardFolder(path)
	if err != nil {
		_ = os.Remove(path)
		return nil, err
	}
	return &folder{path: path, hold: hold, remove: sync.OnceFunc(remove)}, nil
}
