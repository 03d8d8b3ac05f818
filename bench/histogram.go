package main

import (
	"math"
	"sync/atomic"
	"time"
)

// bucketsPerE makes neighbouring buckets 1% apart.
const bucketsPerE = 100

// histogram holds any number of latencies in fixed memory, so that measuring does not grow the heap.
type histogram struct {
	buckets [44 * bucketsPerE]atomic.Int64 // e⁴⁴ is more than any Duration
}

func (h *histogram) add(latency time.Duration) {
	h.buckets[int(math.Log(float64(max(latency, 1)))*bucketsPerE)].Add(1)
}

// milliseconds returns a quantile, or zero if nothing was added.
func (h *histogram) milliseconds(quantile float64) float64 {
	var total, seen int64
	for i := range h.buckets {
		total += h.buckets[i].Load()
	}
	for i := range h.buckets {
		if seen += h.buckets[i].Load(); seen > 0 && float64(seen) >= quantile*float64(total) {
			return math.Exp((float64(i)+0.5)/bucketsPerE) / float64(time.Millisecond)
		}
	}
	return 0
}
