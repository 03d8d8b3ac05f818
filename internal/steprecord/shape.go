package steprecord

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Shapes is what a build says about the steps of one component.
type Shapes struct {
	// Collection is that of the component's entities.
	Collection string                    `json:"collection"`
	Operations map[string]OperationShape `json:"operations"`
}

// OperationShape is the digest of an operation's input type, and each way through its steps.
type OperationShape struct {
	Input string        `json:"input"`
	Paths [][]StepShape `json:"paths"`
}

// StepShape is a step's name, and the digest of its kind, connection and types.
type StepShape struct {
	Name  string `json:"name"`
	Shape string `json:"shape"`
}

// ParseShapes reads the JSON that a build has exported.
func ParseShapes(text []byte) (Shapes, error) {
	var s Shapes
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &s); err != nil {
		return s, fmt.Errorf("not the JSON that Component.StepShapes returns: %w", err)
	}
	if s.Collection == "" || s.Operations == nil {
		return s, errors.New(`not the JSON that Component.StepShapes returns: it needs "collection" and "operations"`)
	}
	return s, nil
}

// Change says how the build differs from what a run has recorded, or returns "".
func (s Shapes) Change(r *Run) string {
	operation, bound := s.Operations[r.Operation]
	switch {
	case !bound:
		return "the build has no such operation with steps"
	case operation.Input != r.Shape:
		return "the input's type has changed"
	case len(operation.Paths) == 0:
		return "the build declares no path for the operation, so nothing can be compared"
	}
	return operation.Departure(r.Steps)
}

// Departure says where steps leave the path that they follow furthest, or returns "".
func (o OperationShape) Departure(steps []Step) string {
	paths := o.Paths
	for i, step := range steps {
		named := slices.DeleteFunc(slices.Clone(paths), func(path []StepShape) bool { return i >= len(path) || path[i].Name != step.Name })
		if len(named) == 0 {
			return Label(i, step.Name) + " is on none of the build's paths"
		}
		if paths = slices.DeleteFunc(named, func(path []StepShape) bool { return path[i].Shape != step.Shape }); len(paths) == 0 {
			return Label(i, step.Name) + " has another kind, connection, request type or answer type"
		}
	}
	return ""
}

// Changed is an unfinished run that a build would change.
type Changed struct {
	*Run
	How string
}

// Check lists the unfinished runs that a build would change. Erased runs are left out: no build can finish them.
func (c Collection) Check(ctx context.Context, build Shapes) (changed []Changed, err error) {
	if build.Collection+Suffix != c.records.Name() {
		return nil, fmt.Errorf("the shapes are those of %q, not of %s", build.Collection, c.records.Name())
	}
	err = each(c.List(ctx, Filter{}), func(r *Run) error {
		if how := build.Change(r); how != "" && r.Erased.IsZero() {
			changed = append(changed, Changed{r, how})
		}
		return nil
	})
	return changed, err
}
