package torch

import (
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/python"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

// kind is a Python class, with its subclasses, whose instances a census looks at.
type kind struct {
	// library is the top-level package that defines the class.
	library, class string
	// usage is that of the tensors under the attributes in holds, or under all if there are none.
	usage event.Usage
	holds []string
	// settings are attributes to report. None may be one that could hold a prompt or a secret.
	settings []string
}

var (
	moduleKind    = &kind{library: "torch", class: "Module"}
	parameterKind = &kind{library: "torch", class: "Parameter"}
	// vLLM's record of one segment that it can put to sleep, and the object that knows whether it has.
	sleeperKind  = &kind{library: "vllm", class: "AllocationData"}
	executorKind = &kind{library: "vllm", class: "ExecutorBase"}
	// Each of these is one group of cooperating ranks.
	vllmGroupKind   = &kind{library: "vllm", class: "GroupCoordinator", settings: []string{"rank_in_group", "world_size"}}
	sglangGroupKind = &kind{library: "sglang", class: "GroupCoordinator", settings: []string{"rank_in_group", "world_size"}}
)

var kinds = []*kind{
	moduleKind, parameterKind, sleeperKind, executorKind, vllmGroupKind, sglangGroupKind,

	{library: "transformers", class: "Cache", usage: event.UsageCache},
	{library: "transformers", class: "CacheLayerMixin", usage: event.UsageCache},
	{library: "transformers", class: "LinearAttentionCacheLayerMixin", usage: event.UsageCache},
	modelCacheKind,
	{library: "transformers", class: "ModelOutput", usage: event.UsageCache, holds: []string{"past_key_values", "mems"}},
	{library: "transformers", class: "PreTrainedModel", settings: []string{
		"name_or_path", "config.model_type", "config.max_position_embeddings",
	}},

	{library: "vllm", class: "Attention", usage: event.UsageKVPool, holds: []string{"kv_cache"}},
	{library: "vllm", class: "AttentionLayerBase", usage: event.UsageKVPool, holds: []string{"kv_cache"}},
	{library: "vllm", class: "GPUModelRunner", usage: event.UsageKVPool, holds: []string{"kv_caches"}},
	{library: "vllm", class: "CacheEngine", usage: event.UsageKVPool, holds: []string{"gpu_cache", "cpu_cache"}},
	{library: "vllm", class: "ModelConfig", settings: []string{"model", "quantization", "max_model_len", "enable_sleep_mode"}},
	{library: "vllm", class: "CacheConfig", settings: []string{"block_size", "num_gpu_blocks", "cache_dtype"}},
	{library: "vllm", class: "AsyncLLM"},
	{library: "vllm", class: "EngineCore"},
	{library: "vllm", class: "WorkerBase"},

	{library: "sglang", class: "KVCache", usage: event.UsageKVPool, holds: []string{"k_buffer", "v_buffer", "kv_buffer", "index_k_with_scale_buffer"}},
	{library: "sglang", class: "ModelConfig", settings: []string{"model_path", "quantization", "context_len"}},

	{library: "fastapi", class: "FastAPI"},
	{library: "uvicorn", class: "Server"},
}

// modelCacheKind stands for the caches that single models define with no base class, such as MambaCache.
var modelCacheKind = &kind{library: "transformers", class: "*Cache", usage: event.UsageCache}

func (k *kind) named(name string) bool {
	return name == k.class || k == modelCacheKind && strings.HasSuffix(name, "Cache") || k == executorKind && name == "Executor"
}

// findHolders finds the instances of every class that is of some kind.
func (r *Reader) findHolders(heap *remote.Heap, f *finds) {
	objects := f.Python.Objects(remote.NewCache(heap))
	direct := map[python.Object][]*kind{}
	known := r.kinds
	r.kinds, f.classKinds = make(map[python.Class][]*kind, len(f.classes)), map[python.Object][]*kind{}
	var wanted []python.Class
	for _, class := range f.classes {
		all, cached := known[class]
		if !cached {
			for _, ancestor := range objects.Ancestors(class) {
				if _, seen := direct[ancestor]; !seen {
					direct[ancestor] = kindsOf(objects, ancestor)
				}
				all = append(all, direct[ancestor]...)
			}
		}
		if r.kinds[class] = all; len(all) > 0 {
			f.classKinds[class.Object], wanted = all, append(wanted, class)
		}
	}
	f.classes = nil
	var complete bool
	if f.instances, complete = objects.Instances(heap, wanted); !complete {
		f.holdersUnknown = "torch.nn's classes and their instances were not found among Python's objects"
	}
}

func kindsOf(objects *python.Objects, class python.Object) []*kind {
	name := objects.ClassName(class)
	if !slices.ContainsFunc(kinds, func(k *kind) bool { return k.named(name) }) {
		return nil
	}
	library, _, _ := strings.Cut(objects.ClassModule(class), ".")
	// A model's own code, which Transformers imports under this name, brings its own caches.
	library = strings.TrimSuffix(library, "_modules")
	return slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return !k.named(name) || k.library != library })
}
