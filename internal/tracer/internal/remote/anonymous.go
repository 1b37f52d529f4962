package remote

// Anonymous returns the resident parts of all private anonymous mappings, less those known to hold
// tensor data. It adds what is in swap to Swapped.
func (h *Heap) Anonymous() []Range {
	var parts []Range
	for _, mapping := range h.Mappings {
		if !mapping.IsAnonymous() || !mapping.IsPrivateData() {
			continue
		}
		for start := mapping.Start; start < mapping.End; {
			from, to := h.skipData(start, mapping.End)
			if from < to {
				resident, swapped := h.Pages.Resident(Range{from, to})
				parts = append(parts, resident...)
				h.Swapped += swapped
			}
			start = max(from, to)
		}
	}
	return parts
}
