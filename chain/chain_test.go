package chain_test

import (
	"testing"

	"github.com/oncebox/oncebox/chain"
)

func TestIdentitiesAreToas(t *testing.T) {
	for want, got := range map[chain.ID]chain.ID{
		"0b9c24892e5f53e894d97aac4b147953": chain.Of("aa11e57cc0e14fce95c4496c21086781", "mongo.once.transit", "0"),
		"d5453f95ee2956b39bcadba6e79d42d2": chain.OfRequest("", "3f1c8a2e", "POST", "/orders/"),
		"bdd369b238555eafa66a182d5a511e43": chain.OfRequest("6b93e57cc0e14fce95c4496c21086781", "3f1c8a2e", "POST", "/orders/"),
		"cba0ecbe99295426a0e597759f8a766c": chain.Of("é😀"),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAMissingPartLeavesACallUnstamped(t *testing.T) {
	for i, id := range []chain.ID{chain.Of(), chain.Of(""), chain.Of("user", ""), chain.Of("", "key"), chain.OfRequest("user", "", "POST", "/")} {
		if id != "" {
			t.Errorf("case %d is stamped %s", i, id)
		}
	}
}
