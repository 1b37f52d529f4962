package attribution

import (
	"cmp"
	"slices"
)

// rangesOf lists the blocks by address, with each parent cut into the gaps between its tenants.
func rangesOf(shares []share, siteOf map[*account]int) []Range {
	tenants := map[*block][]*block{}
	for _, s := range shares {
		if s.parent != nil {
			tenants[s.parent] = append(tenants[s.parent], s.block)
		}
	}
	var ranges []Range
	for _, s := range shares {
		add := func(start, end uint64) {
			if start < end {
				ranges = append(ranges, Range{start, int64(end - start), s.verdict.class, s.verdict.part, siteOf[s.account]})
			}
		}
		start := s.address
		for _, tenant := range slices.SortedFunc(slices.Values(tenants[s.block]), byAddress) {
			add(start, tenant.address)
			start = max(start, tenant.end())
		}
		add(start, s.end())
	}
	slices.SortFunc(ranges, func(a, b Range) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Bytes, b.Bytes))
	})
	return ranges
}
