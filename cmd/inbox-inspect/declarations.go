package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	manifestFile = "manifest.toa.yaml"
	contextFile  = "context.toa.yaml"
)

// findDeclarations returns the files that paths name or hold. stated is --context.
func findDeclarations(paths []string, stated string) (manifests, contexts []string, err error) {
	add := func(file string) {
		list := &manifests
		if file = filepath.Clean(file); strings.Contains(filepath.Base(file), "context") || file == contextPath(stated) {
			list = &contexts
		}
		if !slices.Contains(*list, file) {
			*list = append(*list, file)
		}
	}
	if stated != "" {
		add(contextPath(stated))
	}
	for _, path := range paths {
		files, err := declarationsIn(path)
		if err != nil {
			return nil, nil, notFound("%v", err)
		}
		if len(files) == 0 {
			return nil, nil, notFound("%s holds no %s or %s", path, manifestFile, contextFile)
		}
		for _, file := range files {
			add(file)
		}
	}
	return manifests, contexts, nil
}

func declarationsIn(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || file == ".":
			return err
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules" || entry.Name() == "vendor"):
			return fs.SkipDir
		case entry.Name() == manifestFile || entry.Name() == contextFile:
			files = append(files, filepath.Join(path, file))
		}
		return nil
	})
	return files, err
}

// contextPath is the file that --context names, itself or by its folder.
func contextPath(stated string) string {
	if info, err := os.Stat(stated); err == nil && info.IsDir() {
		return filepath.Join(stated, contextFile)
	}
	return filepath.Clean(stated)
}

// governingContext picks the context that gives a manifest its windows: the
// stated one, the only one, or the one in the nearest folder above it.
func governingContext(manifest string, contexts []string, stated string) (string, error) {
	switch {
	case stated != "":
		return contextPath(stated), nil
	case len(contexts) == 1:
		return contexts[0], nil
	}
	folder, err := filepath.Abs(manifest)
	for err == nil && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
		here := slices.DeleteFunc(slices.Clone(contexts), func(file string) bool {
			holder, _ := filepath.Abs(filepath.Dir(file))
			return holder != folder
		})
		if len(here) > 1 {
			return "", usage("%q could each be the context of %s; pick one with --context", here, manifest)
		}
		if len(here) == 1 {
			return here[0], nil
		}
	}
	return "", err
}
