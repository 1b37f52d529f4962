// Package torch reads PyTorch's own bookkeeping from the memory of a running process: its storages,
// the Python objects that hold them, and the caching allocator's segments.
//
// No build's layout is assumed. Offsets are derived from the objects found, and used only if the
// objects agree with each other under them.
package torch

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/python"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

// maxObjects bounds each kind of structure.
const maxObjects = 1 << 19

// Reader takes the censuses of one process. Its zero value is ready for use.
type Reader struct {
	kinds map[python.Class][]*kind
	last  *finds
	// storage is the first word of the storages that tensors were seen to use, where the anchor is not.
	storage uint64
}

// finds are the addresses at which a scan met things. The process runs on, so each is read and
// validated again at the time of use.
type finds struct {
	Anchors
	storages, tensors, blocks, workspaces []uint64
	classes                               []python.Class
	// instances are those of the classes in classKinds.
	instances  []python.Object
	classKinds map[python.Object][]*kind

	storageLayout storageLayout
	tensorLayout  tensorLayout
	blockLayout   blockLayout
	// holdersUnknown says why a storage that nothing was seen to hold may yet be a weight.
	holdersUnknown string
	problems       []string
	// caches are the cache objects that held tensors.
	caches []python.Object
}

// Census scans a process for what PyTorch holds. It does not set Began.
func (r *Reader) Census(heap *remote.Heap, anchors Anchors) *event.Census {
	anchors.Storage = cmp.Or(r.storage, anchors.Storage)
	f := scan(heap, anchors)
	inUse := storageVTables(remote.NewCache(heap), f.tensors)
	if len(inUse) == 1 && inUse[0] != anchors.Storage {
		r.storage, anchors.Storage = inUse[0], inUse[0]
		f = scan(heap, anchors)
	}
	f.tensorLayout = deriveTensorLayout(remote.NewCache(heap), f)
	switch {
	case anchors.Tensor == 0:
		f.storages = nil
		f.problems = append(f.problems, "this PyTorch exports no vtable by which to find its tensors")
	case len(inUse) > 1 || len(f.tensors) > 0 && !f.tensorLayout.confirms(remote.NewCache(heap), f):
		f.storages, f.tensorLayout = nil, tensorLayout{}
		f.problems = append(f.problems, "PyTorch holds storages, but no layout of its storages and tensors fits the data")
	}
	if anchors.Python == nil {
		f.holdersUnknown = fmt.Sprint(anchors.PythonProblem)
	} else {
		r.findHolders(heap, f)
	}
	if heap.Swapped > 0 {
		f.holdersUnknown = fmt.Sprintf("%d bytes of the heap are in swap and were not read", heap.Swapped)
	}
	r.last = f
	census, caches := f.read(heap)
	f.caches = caches
	return census
}

// Following reports whether Refresh has a cache to follow.
func (r *Reader) Following() bool { return r.last != nil && len(r.last.caches) > 0 }

// Refresh follows the caches that the last Census found, without a scan. It returns nil once one of
// them is gone, since only a scan would find what has taken its place.
func (r *Reader) Refresh(heap *remote.Heap) *event.Census {
	if !r.Following() {
		return nil
	}
	census, caches := r.last.read(heap)
	if !slices.Equal(caches, r.last.caches) {
		r.last = nil
		return nil
	}
	return census
}

// next passes over the places in a window at which no case of scan can hold. It is most of a census's time.
func (a *Anchors) next(address uint64, window remote.Bytes, offset, count int) int {
	storage, tensor, cuda := a.Storage, a.Tensor, a.CUDA
	field, distance := 0, uint64(0)
	if a.Python != nil {
		field, distance = a.Python.ClassMark()
	}
	for ; offset < count && offset+remote.ObjectBytes <= len(window); offset += 16 {
		object := window[offset:][:remote.ObjectBytes]
		if first := object.Word(0); first == storage || first == tensor || object.Word(field) == address+uint64(offset)+distance ||
			cuda && (mayBeWorkspaceEntry(object) || mayBeBlock(object)) {
			break
		}
	}
	return offset
}

func scan(heap *remote.Heap, anchors Anchors) *finds {
	f := &finds{Anchors: anchors}
	storageVotes, blockVotes := votes[storageLayout]{}, votes[blockLayout]{}
	full := false
	add := func(to *[]uint64, address uint64) {
		if full = full || len(*to) == maxObjects; !full {
			*to = append(*to, address)
		}
	}
	heap.Scan(func(address uint64, window remote.Bytes, count int) {
		for offset := f.next(address, window, 0, count); offset < count; offset = f.next(address, window, offset+16, count) {
			object, at := window[offset:], address+uint64(offset)
			switch first := object.Word(0); {
			case first != 0 && first == f.Storage && referenced(object):
				add(&f.storages, at)
				if layout, fits := guessStorageLayout(object, heap); fits {
					storageVotes[layout]++
					layout.skipData(object, heap)
				}
			case first != 0 && first == f.Tensor && referenced(object):
				add(&f.tensors, at)
			case f.CUDA && isWorkspaceEntry(object, heap):
				add(&f.workspaces, at)
			case f.CUDA && mayBeBlock(object):
				if layout, fits := guessBlockLayout(object, heap); fits {
					blockVotes[layout]++
					add(&f.blocks, at)
				}
			case f.Python != nil && len(f.classes) < maxObjects:
				if class, is := f.Python.ParseClass(at, object); is {
					f.classes = append(f.classes, class)
				}
			}
		}
	})
	f.storageLayout, f.blockLayout = storageVotes.winner(), blockVotes.winner()
	if full {
		f.problems = append(f.problems, fmt.Sprintf("PyTorch holds more than %d objects of one kind, and the rest were not read", maxObjects))
	}
	return f
}

// read takes the holders first and the other storages afterwards. A cache that has replaced its
// tensors since the scan then shows the new ones, and the old are found dead.
func (f *finds) read(heap *remote.Heap) (*event.Census, []python.Object) {
	census := &event.Census{Reader: event.Torch}
	problems := slices.Clone(f.problems)
	holders := readHolders(remote.NewCache(heap), f)
	unknown := f.holdersUnknown
	if unknown == "" {
		unknown = holders.problem
	}
	storages := f.readStorages(remote.NewCache(heap), heap, holders, unknown == "")
	if f.ROCm {
		storages = slices.DeleteFunc(storages, func(r event.Region) bool { return r.Memory == event.DeviceMemory })
		problems = append(problems, "PyTorch's tensors on AMD devices are not read")
	}
	if unknown != "" && len(storages) > 0 {
		problems = append(problems, "weights, KV cache and activations cannot all be told apart: "+unknown)
	}

	segments, lent, torn := f.readSegments(heap)
	if torn {
		problems = append(problems, "a segment of PyTorch's allocator changed each time it was read, and is left out")
	}
	if len(segments) == 0 && slices.ContainsFunc(storages, func(r event.Region) bool { return r.Memory == event.DeviceMemory }) {
		problems = append(problems, noSegments(heap, f.Allocator))
	}
	problems = append(problems, holders.markAsleep(segments)...)
	census.Regions = slices.Concat(segments, storages, f.blocksWithoutStorage(heap, lent, storages))
	census.Facts, census.Problem = holders.facts, strings.Join(problems, "; ")
	return census, holders.caches
}

func noSegments(memory io.ReaderAt, allocator uint64) string {
	if strings.Contains(remote.ClassName(memory, remote.Word(memory, remote.Word(memory, allocator))), "MallocAsync") {
		return "under cudaMallocAsync the driver keeps the free memory, and does not say how much"
	}
	return "no segment of PyTorch's caching allocator could be read, so its slack is not known"
}

// votes counts the objects that fit each layout.
type votes[Layout ~int] map[Layout]int

func (v votes[Layout]) winner() (best Layout) {
	for layout, count := range v {
		if count > v[best] || count == v[best] && layout < best {
			best = layout
		}
	}
	return best
}
