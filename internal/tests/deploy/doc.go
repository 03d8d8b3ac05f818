// Package deploy has no code. Its tests prove that instances of the released
// version and of this one can serve one database together, as they do during a deploy.
//
// They build the program in testdata/service against both versions, so they need
// git and a clone that has the release's commit.
package deploy
