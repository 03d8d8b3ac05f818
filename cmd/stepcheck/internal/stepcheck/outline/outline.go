// Package outline reduces a Go package to what stepcheck follows: its calls, its
// branches, and where its values come from. Unlike syntax trees and SSA, an
// outline is plain data, so it can travel to importers as an analysis fact.
package outline

import (
	"go/token"
	"go/types"
)

// Func is a declared function, a literal, or a package's initializer.
type Func struct {
	ID       string
	Pos, End token.Position
	// Nodes starts with the parameters, a receiver first.
	Nodes  []Node
	Params int
	Blocks []Block
}

// Block is a run of nodes that take effect in order.
type Block struct {
	Nodes []int
	// Next holds the blocks that may follow. After a Branch, the first is for true.
	Next []int
}

// Node is a value or an action. Other nodes name it by its index in the function.
type Node struct {
	Kind  Kind
	Text  string
	Index int
	Args  []int
	From  []int
	// Block is where the node gets its value, or -1 if it has one value for the whole call.
	Block int
	Pos   token.Position
	// Exposed marks a variable that may be written where the function does not show it.
	Exposed bool
	// Predicate marks a call that gives a bool, and Fallible one that gives an error.
	Predicate, Fallible bool
}

// Kind says what a node is, and what its other fields mean.
type Kind uint8

// The kinds of values.
const (
	Unknown  Kind = iota
	Constant      // Text is Go syntax, or Nil
	Param         // number Index
	Captured      // the closure's variable number Index
	Closure       // of the function Text, capturing Args
	Bound         // the method Text of the receiver Args[0]
	Method        // the method called Text of the interface Args[0]
	Boxed         // Args[0], of the type Text, in an interface
	Global        // the address of the package variable Text
	Sentinel      // the error in the package variable Text
	Embedded      // the file, or for an embed.FS the folder, at the path Text
	Address       // of the field Text of what Args[0] points to
	Field         // the field Text of Args[0]
	List          // a slice of Args
	Result        // number Index of the call Args[0]
	Not           // !Args[0]
	Equal         // Args[0] == Args[1]
)

// The kinds of actions, which blocks list.
const (
	Variable Kind = iota + Equal + 1 // the address of a new variable; Text is its zero value if ways can track it
	Merge                            // Args[i] on coming from the block From[i]
	Load                             // from the address Args[0]
	Store                            // Args[1] at the address Args[0]
	Call                             // Args[0] with the other Args; its Index results are the nodes after it
	Go                               // as Call
	Defer                            // as Call
	Unwind                           // runs the deferred calls
	Branch                           // on Args[0]
	Return                           // Args
)

// The texts of constants that conditions test for. Nil also stands for a zero struct.
const (
	Nil   = "nil"
	True  = "true"
	False = "false"
)

// TypeAssertion is the function that a type assertion is a call of. Like errors.As, it asks about a value.
const TypeAssertion = ".(type)"

// funcID names a function alike in every package, and for every instance of a generic one.
func funcID(f *types.Func) string {
	if receiver := f.Signature().Recv(); receiver != nil {
		return typeID(receiver.Type()) + "." + f.Name()
	}
	return objectID(f)
}

// typeID names a type or what it points to. It is empty for a type with no name.
func typeID(t types.Type) string {
	if named, ok := types.Unalias(pointee(t)).(*types.Named); ok {
		return objectID(named.Obj())
	}
	return ""
}

func objectID(object types.Object) string {
	if object.Pkg() == nil {
		return object.Name()
	}
	return object.Pkg().Path() + "." + object.Name()
}

func pointee(t types.Type) types.Type {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

func isError(t types.Type) bool {
	return types.Identical(t, types.Universe.Lookup("error").Type())
}
