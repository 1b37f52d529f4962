package display

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/compare"
)

// Table is inert text in rows. Its first Labels columns are words, and the rest sizes.
type Table struct {
	Title  string
	Header []string
	Labels int
	Rows   [][]string
	// Stacks, if set, holds a stack for each row.
	Stacks [][]string
	// Footnotes account for what the rows leave out or cannot give.
	Footnotes []string
}

// Delta formats a difference with its sign.
func Delta(n int64) string {
	if n > 0 {
		return "+" + Bytes(n)
	}
	return Bytes(n)
}

// DiffHeadline says in one line where the largest difference at the peak is.
func DiffHeadline(d *compare.Diff) string {
	size := func(c compare.Change) int64 { return max(c.Growth(), -c.Growth()) }
	largest := func(rows []compare.Change, space, class string) (found compare.Change) {
		for _, c := range rows {
			if cmp.Or(space, c.Space) == c.Space && cmp.Or(class, c.Class) == c.Class && size(c) > size(found) {
				found = c
			}
		}
		return found
	}
	devices := slices.DeleteFunc(slices.Clone(d.Memory), func(c compare.Change) bool { return !attribution.IsDevice(c.Space) })
	class := largest(devices, "", "")
	if class.Growth() == 0 {
		class = largest(d.Memory, "", "")
	}
	if class.Growth() == 0 {
		return "No class that is known in both runs differs at the peak."
	}
	line := fmt.Sprintf("%s at the peak: %s in all, %s of %s", class.Space, Delta(largest(d.Totals, class.Space, "").Growth()), Delta(class.Growth()), className(class.Class))
	if site := largest(d.Sites, class.Space, class.Class); site.Growth() != 0 && len(site.Frames) > 0 {
		line += fmt.Sprintf(", %s at %s", Delta(site.Growth()), site.Name)
	}
	if library := largest(d.Libraries, class.Space, ""); library.Growth() != 0 && library.Name != compare.UnknownLibrary {
		line += fmt.Sprintf(", %s from %s", Delta(library.Growth()), library.Name)
	}
	return Inert(line)
}

// DiffTables lays a diff out. A list of differences is cut to its first limit rows.
func DiffTables(d *compare.Diff, limit int) []Table {
	tables := comparisonTables("at the peak", d.Comparison, limit)
	settled := comparisonTables("when settled", d.Settled, limit)
	if slices.EqualFunc(tables, settled, func(a, b Table) bool { return slices.EqualFunc(a.Rows, b.Rows, slices.Equal) }) {
		tables = comparisonTables("at the peak and when settled", d.Comparison, limit)
	} else {
		tables = append(tables, settled...)
	}

	phases := Table{Title: "Phases", Header: []string{"phase", "took before", "took after", "highest before", "highest after"}, Labels: 1}
	for i, before := range d.Before.Phases {
		after := d.After.Phases[i]
		phases.Rows = append(phases.Rows, []string{Inert(before.Name), Seconds(before.Seconds), Seconds(after.Seconds), Bytes(before.Highest), Bytes(after.Highest)})
	}
	changes := Table{Title: "What else changed", Header: []string{"kind", "name", "before", "after"}, Labels: 4}
	for _, c := range d.Changes {
		changes.Rows = append(changes.Rows, []string{Inert(c.Kind), Inert(c.Name), Inert(cmp.Or(c.Before, "none")), Inert(cmp.Or(c.After, "none"))})
	}
	return slices.DeleteFunc(append(tables, performanceTable(d.Performance), phases, changes), func(t Table) bool { return len(t.Rows) == 0 })
}

func comparisonTables(when string, c compare.Comparison, limit int) []Table {
	var byClass []compare.Change
	for _, total := range c.Totals {
		elsewhere := func(row compare.Change) bool { return row.Space != total.Space }
		byClass = append(byClass, slices.DeleteFunc(slices.Clone(c.Memory), elsewhere)...)
		total.Class = "total"
		byClass = append(byClass, total)
		for _, remainder := range slices.DeleteFunc(slices.Clone(c.Unexplained), elsewhere) {
			remainder.Class = "unexplained"
			byClass = append(byClass, remainder)
		}
	}
	return []Table{
		changeTable("class", when, byClass, len(byClass)), changeTable("part", when, c.Parts, limit),
		changeTable("library", when, c.Libraries, limit), changeTable("site", when, c.Sites, limit),
	}
}

func changeTable(by, when string, changes []compare.Change, limit int) Table {
	t := Table{Title: "By " + by + ", " + when, Header: []string{"space", by, "basis", "before", "after", "change"}, Labels: 3}
	amount := func(bytes *int64, format func(int64) string) string {
		if bytes == nil {
			return string(attribution.Unavailable)
		}
		return format(*bytes)
	}
	shown := changes[:min(len(changes), limit)]
	for _, c := range shown {
		name := Join(": ", className(c.Class), c.Name)
		t.Rows = append(t.Rows, []string{Inert(c.Space), name, Inert(string(c.Basis)), amount(c.Before, Bytes), amount(c.After, Bytes), amount(c.Delta, Delta)})
		if by == "site" {
			t.Stacks = append(t.Stacks, Stack(c.Frames, false))
		}
		if c.Reason != "" {
			t.Footnotes = append(t.Footnotes, Join(": ", c.Space+" "+name, c.Reason))
		}
	}
	if hidden := changes[len(shown):]; len(hidden) > 0 {
		var growth int64
		for _, c := range hidden {
			growth += c.Growth()
		}
		t.Footnotes = append(t.Footnotes, fmt.Sprintf("… %s, together %s", Count(len(hidden), "more row"), Delta(growth)))
	}
	return t
}

// DiffSides names the two runs.
func DiffSides(d *compare.Diff) string {
	return Inert("before: " + d.Before.Name + Dot + "after: " + d.After.Name)
}
