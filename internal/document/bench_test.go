package document_test

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
)

type benchLine struct {
	SKU  string
	Note string
	Qty  int
}

type benchOrder struct {
	ID      string
	Balance int64
	Count   int
	Text    string
	Owner   struct {
		Name  string
		Calls int
	}
	Lines []benchLine
}

func BenchmarkMerge(b *testing.B) {
	shape := codec.ShapeOf[benchOrder](codec.DriverNames)
	for _, c := range []struct {
		name        string
		text, lines int
		unknown     bool
		edit        func(*benchOrder)
	}{
		{"small/scalars", 0, 0, false, func(o *benchOrder) { o.Balance++; o.Count++ }},
		{"small/nested", 0, 2, true, func(o *benchOrder) { o.Balance++; o.Owner.Calls++ }},
		{"small/line", 0, 3, false, func(o *benchOrder) { o.Lines[1].Qty++ }},
		{"small/line-with-unknown", 0, 3, true, func(o *benchOrder) { o.Lines[1].Qty++ }},
		{"64KiB/text", 64 << 10, 0, false, func(o *benchOrder) { o.Balance++ }},
		{"64KiB/scalar", 0, 800, true, func(o *benchOrder) { o.Balance++ }},
		{"64KiB/line", 0, 800, false, func(o *benchOrder) { o.Lines[400].Qty++ }},
		{"64KiB/append", 0, 800, false, func(o *benchOrder) { o.Lines = append(o.Lines, benchLine{SKU: "new"}) }},
		{"64KiB/line-with-unknown", 0, 800, true, func(o *benchOrder) { o.Lines[400].Qty++ }},
		{"64KiB/append-with-unknown", 0, 800, true, func(o *benchOrder) { o.Lines = append(o.Lines, benchLine{SKU: "new"}) }},
	} {
		lines := bson.A{}
		for i := range c.lines {
			line := bson.D{{Key: "sku", Value: fmt.Sprint("sku-", i)}, {Key: "note", Value: strings.Repeat("n", 30)}, {Key: "qty", Value: 1}}
			if c.unknown {
				line = append(line, bson.E{Key: "x", Value: i})
			}
			lines = append(lines, line)
		}
		stored := marshal(b, bson.D{{Key: "id", Value: "a"}, {Key: "balance", Value: 100}, {Key: "count", Value: 1}, {Key: "text", Value: strings.Repeat("t", c.text)},
			{Key: "owner", Value: bson.D{{Key: "name", Value: "n"}, {Key: "calls", Value: 1}}}, {Key: "lines", Value: lines}, {Key: "VERSION", Value: 1}, {Key: "DELETED", Value: nil}})
		var order benchOrder
		if err := bson.Unmarshal(stored, &order); err != nil {
			b.Fatal(err)
		}
		before := marshal(b, order)
		c.edit(&order)
		after := marshal(b, order)
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := document.Merge(stored, before, after, shape); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func marshal(t interface{ Fatal(...any) }, value any) bson.Raw {
	doc, err := bson.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return doc
}
