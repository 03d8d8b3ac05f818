package main

import "testing"

func TestEverythingThatItShowsHolds(t *testing.T) {
	if err := run(t.Context()); err != nil {
		t.Fatal(err)
	}
}
