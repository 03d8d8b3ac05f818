// Package util imports nothing of Oncebox.
package util

func Timed(f func()) { f() }

func Each[T any](items []T, f func(T)) {
	for _, item := range items {
		f(item)
	}
}
