// Package formats has no code. Its test proves that this build works on the data
// that each release stored, as dumped in testdata/formats.
package formats
