package main

import (
	"errors"
	"fmt"
	"html"
	"os"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth = 860
	chartTop   = 72
	margin     = 20
	barsAt     = 330
	longestBar = 290
	barHeight  = 13
	barStep    = 16
	rowGap     = 14
)

// writeChart draws a bar for each side's rate. Each row has its own scale, since the ratios are the point.
func (r report) writeChart(path string) error {
	var body strings.Builder
	text := func(x, y int, attributes, content string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, attributes, html.EscapeString(content))
	}
	const quiet = `fill="#59636e"`
	text(margin, 30, `font-size="17" font-weight="bold"`, "Calls a second")
	text(margin, 50, quiet, "Longer is better. Each row has its own scale.")

	y := chartTop
	var first rowResult
	for _, row := range r.Rows {
		var fastest float64
		for _, side := range row.Sides {
			fastest = max(fastest, side.Medians[rate])
		}
		if fastest == 0 {
			continue
		}
		if y == chartTop {
			first = row
		}
		fmt.Fprintf(&body, "<path d=\"M%d %dH%d\" stroke=\"#e3e7eb\"/>\n", margin, y-rowGap/2-1, chartWidth-margin)
		text(margin, y+barHeight-2, "", row.Title)
		for _, side := range row.Sides {
			fill, style := "#a5aeb8", quiet
			if side.Name == oncebox.name {
				fill, style = "#0b6bcb", `font-weight="bold"`
			} else if strings.HasPrefix(side.Name, oncebox.name) {
				fill = "#8fbdec"
			}
			length := max(1, int(longestBar*side.Medians[rate]/fastest))
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>\n", barsAt, y, length, barHeight, fill)
			text(barsAt+length+6, y+barHeight-2, style, number(side.Medians[rate])+" "+side.Name)
			y += barStep
		}
		y += rowGap
	}
	if y == chartTop {
		return errors.New("-chart: no row has a rate to draw")
	}
	text(margin, y+8, quiet+` font-size="11"`, first.Machine)
	text(margin, y+24, quiet+` font-size="11"`, first.Server+", unless the row says otherwise")

	const frame = `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" ` +
		`font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<title>Calls a second, for Oncebox and the baselines</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`
	return os.WriteFile(path, fmt.Appendf(nil, frame, chartWidth, y+24+margin, body.String()), 0o644)
}
