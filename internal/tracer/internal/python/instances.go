package python

import "github.com/llmtrace/llmtrace/internal/tracer/internal/remote"

// CPython keeps small objects in aligned pools, each of one size.
const (
	poolBytes       = 16 << 10
	poolHeaderBytes = 48
)

// Instances finds the live instances of some classes. It scans, since the collector's lists change
// under a reader. complete is false if the objects are not where it looks, which it tells by
// whether it met any of the classes' own tuples of ancestors.
func (o *Objects) Instances(heap *remote.Heap, classes []Class) (instances []Object, complete bool) {
	var filter [1 << 16]bool
	wanted, witnesses := map[Object]bool{}, map[uint64]bool{}
	for _, class := range classes {
		wanted[class.Object], filter[uint16(class.Object>>4)] = true, true
		witnesses[class.mro&^(poolBytes-1)] = true
	}
	// What o remembers of an object's neighbours may be out of date, so a denial is checked afresh.
	fresh := o.Objects(heap)
	visit := func(address uint64, window remote.Bytes, count int) {
		for pool := address &^ (poolBytes - 1); pool < address+uint64(count); pool += poolBytes {
			complete = complete || witnesses[pool]
		}
		for offset := 0; offset < count; offset += 16 {
			if !filter[uint16(window.Word(offset+objectType)>>4)] || len(instances) == maxItems {
				continue
			}
			object := Object(address + uint64(offset))
			if class, live := ClassOf(window[offset:]); live && wanted[class] && (o.tracked(object) || fresh.tracked(object)) {
				instances = append(instances, object)
			}
		}
	}
	scanPools(heap, visit)
	if !complete {
		// As under PYTHONMALLOC=malloc.
		instances = nil
		heap.Scan(visit)
	}
	return instances, complete && len(instances) < maxItems
}

// scanPools reads only the headers of memory that is not Python's, of which there can be gigabytes.
func scanPools(heap *remote.Heap, visit func(address uint64, window remote.Bytes, count int)) {
	const step = 16 * poolBytes
	buffer := make(remote.Bytes, step)
	for _, part := range heap.Anonymous() {
		for start := (part.Start + poolBytes - 1) &^ (poolBytes - 1); start < part.End; {
			if n, _ := heap.ReadAt(buffer[:poolHeaderBytes], int64(start)); !isPool(buffer[:n]) {
				start += poolBytes
				continue
			}
			n, _ := heap.ReadAt(buffer[:min(step, part.End-start)], int64(start))
			for offset := 0; offset < n; offset += poolBytes {
				if pool := buffer[offset:min(offset+poolBytes, n)]; isPool(pool) {
					visit(start+uint64(offset), pool, len(pool))
				}
			}
			start += step
		}
	}
}

func isPool(header remote.Bytes) bool {
	const sizeClasses = 32
	sizeClass, lastOffset := header.Uint32(36), header.Uint32(44)
	return sizeClass < sizeClasses && lastOffset == poolBytes-16*(sizeClass+1)
}
