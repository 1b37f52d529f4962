// Package layout holds the arithmetic of tensor and cache sizes that estimates and plans share.
package layout

// blocks gives each element type's block: how many elements, in how many bytes.
var blocks = map[string]struct{ elements, bytes int64 }{
	"f32": {1, 4}, "f16": {1, 2}, "bf16": {1, 2}, "fp8": {1, 1},
	"q8_0": {32, 34}, "q5_1": {32, 24}, "q5_0": {32, 22}, "q4_1": {32, 20}, "q4_0": {32, 18}, "iq4_nl": {32, 18}, "mxfp4": {32, 17},
	"q6_k": {256, 210}, "q5_k": {256, 176}, "q4_k": {256, 144}, "iq4_xs": {256, 136}, "q3_k": {256, 110}, "q2_k": {256, 84},
}

// CacheTypes are the element types in which a runtime can keep its KV cache.
var CacheTypes = []string{"f32", "f16", "bf16", "fp8", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"}

// BlockElements returns how many elements of a type are quantised together, or 0 for an unknown type.
func BlockElements(elementType string) int64 { return blocks[elementType].elements }

// RowBytes returns the size of so many elements. The type must be known.
func RowBytes(elementType string, elements int64) int64 {
	block := blocks[elementType]
	return elements / block.elements * block.bytes
}

// CellPadding is what llama.cpp rounds each stream's cells up to.
const CellPadding = 256

// StreamCells returns how many tokens llama.cpp makes room for in each of the streams that divide
// a context. There is one stream for each sequence, or one for all if the cache is unified.
func StreamCells(context, streams int64) int64 {
	return RoundUp(max(RoundUp(context, CellPadding)/streams, 1), CellPadding)
}

// RoundUp returns the least multiple of unit that holds n.
func RoundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
