package attribution

import (
	"cmp"
	"maps"
	"slices"
)

type siteKey struct {
	space spaceKey
	class Class
	stack *stack
	call  string
}

func (a *account) site() siteKey { return siteKey{a.place.space.spaceKey, a.class, a.stack, a.call} }

// sites returns the sites at a moment, and the index of each account's.
func (l *Ledger) sites(p *process, which int, shares []share) ([]Site, map[*account]int) {
	found := map[siteKey]*Site{}
	siteOf := func(a *account) *Site {
		key := a.site()
		if found[key] == nil {
			site := &Site{Space: key.space.String(), Class: a.class, Call: a.call}
			site.Label, site.Frames, site.Truncated = a.stack.describe(a.call)
			found[key] = site
		}
		return found[key]
	}
	for _, a := range p.accounts {
		if c := a.counts.at(l, which); c != (counts{}) {
			site := siteOf(a)
			site.Allocations += c.allocations
			site.Frees += c.frees
		}
	}
	live := map[*account]int64{}
	for _, s := range shares {
		live[s.account] += s.own
	}
	for a, bytes := range live {
		siteOf(a).LiveBytes += bytes
	}

	keys := slices.SortedFunc(maps.Keys(found), func(a, b siteKey) int {
		return cmp.Or(cmp.Compare(found[b].LiveBytes, found[a].LiveBytes), spaceOrder(a.space, b.space),
			cmp.Compare(a.class, b.class), cmp.Compare(a.stack.id(), b.stack.id()), cmp.Compare(a.call, b.call))
	})
	sites, position := make([]Site, len(keys)), map[siteKey]int{}
	for i, key := range keys {
		sites[i], position[key] = *found[key], i
	}
	indexes := map[*account]int{}
	for a := range live {
		indexes[a] = position[a.site()]
	}
	return sites, indexes
}
