package stepcheck

import "slices"

// The names by which outlines know Oncebox.
const (
	module          = "github.com/oncebox/oncebox/"
	stepNew         = module + "step.New"
	stepDo          = module + "step.Step.Do"
	newComponent    = module + "operation.NewComponent"
	operationCall   = module + "operation.Operation.Call"
	operationDo     = module + "operation.Operation.Do"
	checkResponse   = module + "step.CheckResponse"
	providerType    = module + "step.Provider"
	failureType     = module + "step.Failure"
	refusalType     = module + "internal/call.Refusal"
	manifestLoad    = module + "manifest.Load"
	manifestParse   = module + "manifest.Parse"
	stepsField      = module + "manifest.Operation.Steps"
	operationsField = module + "manifest.Manifest.Operations"
	errgroup        = "golang.org/x/sync/errgroup.Group"
)

// maxChanging repeats step.MaxChanging, since importing it would link the database driver into the tool.
const maxChanging = 8

// constructors maps each function that makes an error from a code to the error's type.
var constructors = map[string]string{
	module + "operation.Refuse": refusalType,
	module + "inbox.Refuse":     refusalType,
	module + "step.Fail":        failureType,
}

// halts are functions that do not return.
var halts = []string{"os.Exit", "runtime.Goexit", "log.Fatal", "log.Fatalf", "log.Fatalln", "log.Panic", "log.Panicf", "log.Panicln"}

// isRuntime reports whether a package is one that is known by name rather than followed into.
func isRuntime(path string) bool {
	return slices.Contains([]string{module + "step", module + "operation", module + "inbox", module + "manifest"}, path)
}

// binder is a function whose last argument is a handler.
type binder struct {
	nameAt int // the argument that names the operation; 0 if none does
	// callback means that it has no manifest.
	callback bool
	// noSteps says why no manifest can allow its handler a step.
	noSteps string
}

const (
	needsOnce  = `only a transition of one entry or an assignment can declare "steps: true"; move the step to one`
	noManifest = `a callback of package inbox runs inside a transaction; move the step to an operation that declares "steps: true"`
)

var binders = map[string]binder{
	module + "operation.Transition":           {nameAt: 1},
	module + "operation.Assignment":           {nameAt: 1},
	module + "operation.TransitionOfEntries":  {nameAt: 1, noSteps: needsOnce},
	module + "operation.Effect":               {nameAt: 1, noSteps: needsOnce},
	module + "operation.EffectOnEntries":      {nameAt: 1, noSteps: needsOnce},
	module + "operation.StatelessEffect":      {nameAt: 1, noSteps: needsOnce},
	module + "operation.Observation":          {nameAt: 1, noSteps: needsOnce},
	module + "operation.ObservationOfEntries": {nameAt: 1, noSteps: needsOnce},
	module + "operation.Computation":          {nameAt: 1, noSteps: needsOnce},
	module + "inbox.Once":                     {nameAt: 2, callback: true, noSteps: noManifest},
	module + "inbox.Do":                       {callback: true, noSteps: noManifest},
}
