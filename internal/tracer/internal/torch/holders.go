package torch

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/python"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

const (
	maxNameBytes = 256
	maxDepth     = 64
)

// holders is one reading of the Python objects that hold tensors.
type holders struct {
	*finds
	memory  io.ReaderAt
	objects *python.Objects
	byKind  map[*kind][]python.Object
	visited map[python.Object]bool
	// classNames spares a string for each tensor.
	classNames map[python.Object]string
	// someBackedUp is worked out on first use.
	someBackedUp *bool

	claims []claim
	// claimed has the address of each StorageImpl in claims.
	claimed map[uint64]bool
	caches  []python.Object
	facts   map[string]string
	// problem says why some weights may not be among the claims.
	problem string
}

// claim says what holds a storage. The first to claim one keeps it.
type claim struct {
	storage storage
	tensor  event.Tensor
	holding
}

type holding struct {
	usage event.Usage
	// holder is the name of its class.
	holder string
}

func readHolders(memory io.ReaderAt, f *finds) *holders {
	h := &holders{
		finds: f, memory: memory, byKind: map[*kind][]python.Object{}, visited: map[python.Object]bool{},
		classNames: map[python.Object]string{}, claimed: map[uint64]bool{},
	}
	if f.Python == nil {
		return h
	}
	h.objects = f.Python.Objects(memory)
	for _, instance := range f.instances {
		for _, k := range h.kindsOf(instance) {
			if all := h.byKind[k]; len(all) == 0 || all[len(all)-1] != instance {
				h.byKind[k] = append(all, instance)
			}
		}
	}
	// Caches go first: they change fastest, and some register their tensors as a module's buffers.
	h.walkCaches()
	h.walkModules()
	for _, parameter := range h.byKind[parameterKind] {
		h.claimAll(parameter, "", holding{event.UsageParameter, "Parameter"}, 0)
	}
	h.readFacts()
	if h.objects.Exhausted() {
		h.problem = "Python holds too many objects to read"
	}
	return h
}

// kindsOf gives none for an object that has died.
func (h *holders) kindsOf(object python.Object) []*kind {
	if class, live := python.ClassOf(remote.Read(h.memory, uint64(object), 16)); live {
		return h.classKinds[class]
	}
	return nil
}

func (h *holders) className(object python.Object) string {
	class := h.objects.TypeOf(object)
	if h.classNames[class] == "" {
		h.classNames[class] = h.objects.ClassName(class)
	}
	return h.classNames[class]
}

func (h *holders) walkCaches() {
	for _, k := range kinds {
		// A pool is left to the walk over modules, which knows its whole name.
		if k.usage != event.UsageCache {
			continue
		}
		for _, cache := range h.byKind[k] {
			before := len(h.claims)
			if h.claimHeld(cache, k, "", 0); len(h.claims) > before {
				h.caches = append(h.caches, cache)
			}
		}
	}
}

func (h *holders) claimHeld(holder python.Object, k *kind, prefix string, depth int) {
	for name, value := range h.objects.Attributes(holder) {
		if k.holds == nil || slices.Contains(k.holds, name) {
			h.claimAll(value, dotted(prefix, name), holding{k.usage, h.className(holder)}, depth+1)
		}
	}
}

// walkModules starts from the modules that no other holds, so that names are whole.
func (h *holders) walkModules() {
	children := map[python.Object]bool{}
	for _, module := range h.byKind[moduleKind] {
		for _, child := range h.objects.Entries(h.objects.Attribute(module, "_modules")) {
			children[child] = true
		}
	}
	for _, roots := range []bool{true, false} {
		for _, module := range h.byKind[moduleKind] {
			if children[module] != roots {
				h.walkModule(module, "", 0)
			}
		}
	}
	for _, k := range kinds {
		for _, pool := range h.byKind[k] {
			if k.usage == event.UsageKVPool {
				h.claimHeld(pool, k, "", 0)
			}
		}
	}
}

func (h *holders) walkModule(module python.Object, prefix string, depth int) {
	if h.visited[module] || depth > maxDepth {
		return
	}
	h.visited[module] = true
	for _, k := range h.kindsOf(module) {
		if k.usage == event.UsageKVPool {
			h.claimHeld(module, k, prefix, 0)
		}
	}
	var children python.Object
	for attribute, value := range h.objects.Attributes(module) {
		switch attribute {
		case "_parameters":
			h.claimAll(value, prefix, holding{event.UsageParameter, h.className(module)}, 0)
		case "_buffers":
			h.claimAll(value, prefix, holding{event.UsageBuffer, h.className(module)}, 0)
		case "_modules":
			children = value
		case "_c", "_packed_params":
			if strings.Contains(h.className(value), "Script") {
				h.problem = "a TorchScript or packed module keeps its weights in C++"
			}
		}
	}
	for name, child := range h.objects.Entries(children) {
		h.walkModule(child, dotted(prefix, name), depth+1)
	}
}

// claimAll claims a tensor, or those in a container or a layer of a cache.
func (h *holders) claimAll(value python.Object, name string, by holding, depth int) {
	const maxNesting = 8
	if depth > maxNesting || h.visited[value] {
		return
	}
	if h.claimTensor(value, name, by) {
		h.visited[value] = true
		h.claimInner(value, name, by, depth)
		return
	}
	for i, item := range h.objects.Items(value) {
		h.claimAll(item, dotted(name, strconv.Itoa(i)), by, depth+1)
	}
	for key, item := range h.objects.Entries(value) {
		h.claimAll(item, dotted(name, key), by, depth+1)
	}
	for _, k := range h.kindsOf(value) {
		if k.usage == event.UsageCache && by.usage == event.UsageCache {
			h.claimHeld(value, k, name, depth)
			break
		}
	}
}

// claimInner looks inside a quantised or sharded tensor, which keeps its data or scales in attributes.
func (h *holders) claimInner(outer python.Object, name string, by holding, depth int) {
	if class := h.className(outer); class == "Tensor" || class == "Parameter" || depth > maxDepth {
		return
	}
	for attribute, value := range h.objects.Attributes(outer) {
		if h.visited[value] {
			continue
		}
		if h.claimTensor(value, dotted(name, attribute), by) || h.className(value) == "QuantState" {
			h.visited[value] = true
			h.claimInner(value, dotted(name, attribute), by, depth+1)
		}
	}
}

// claimTensor reports whether object is a tensor. Its TensorImpl follows the header, in older builds
// after a flag.
func (h *holders) claimTensor(object python.Object, name string, by holding) bool {
	fields := remote.Read(h.memory, uint64(object), 32)
	for _, implementation := range []uint64{fields.Word(16), fields.Word(24)} {
		if implementation < 1<<16 {
			continue
		}
		t, valid := h.tensorLayout.read(h.memory, implementation)
		if !valid {
			continue
		}
		s, live := h.storageAt(h.memory, t.storage)
		if !live {
			continue
		}
		// A cache counts its tokens in tensors of this type.
		counter := by.usage == event.UsageCache && t.Type == "i64"
		if t.Name = name; s.holdsMemory() && !counter && !h.claimed[t.storage] && len(h.claims) < maxObjects {
			h.claimed[t.storage] = true
			h.claims = append(h.claims, claim{s, t.Tensor, by})
		}
		return true
	}
	return false
}

// inPlainName reports whether modules, adapters and cache layers have such a character in their names.
func inPlainName(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-./", r))
}

// dotted leaves out a key that is no plain name, since a program may keep its caches by prompt.
func dotted(prefix, name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !inPlainName(r) }) {
		name = "?"
	}
	if prefix != "" {
		name = prefix + "." + name
	}
	return name[:min(len(name), maxNameBytes)]
}
