package attribution

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/llmtrace/llmtrace/internal/attribution/layout"
	"github.com/llmtrace/llmtrace/internal/event"
)

// estimate gives weights and KV cache from the model file and the flags, for a server on ggml whose
// bookkeeping could not be read. The note, if any, says why even that could not be done.
func (l *Ledger) estimate(p *process, model *event.Model, runtime Runtime) (estimates map[spaceKey]map[Class]Figure, note string) {
	problem, surveyed := p.problems[event.GGML]
	unread := surveyed && problem != "" || !surveyed && len(p.gaps) > 0
	if !p.Preexisting || p.explained || !unread || !runtime.onGGML() || model == nil || len(model.LayerBytes) == 0 {
		return nil, ""
	}
	device, gpuLayers, known := l.offload(p, model)
	if !known {
		return nil, fmt.Sprintf("the model file holds %s of weights, but no flag says how many layers are on the GPU", size(fileBytes(model)))
	}

	layers := len(model.LayerBytes)
	offloaded, withHead := p.divideLayers(gpuLayers, layers, runtime)
	host := spaceKey{memory: event.HostMemory}
	weights := map[spaceKey]uint64{host: model.InputBytes}
	for layer, bytes := range model.LayerBytes {
		if layer < layers-offloaded {
			weights[host] += bytes
		} else {
			weights[device] += bytes
		}
	}
	switch {
	case !withHead:
		weights[host] += model.OutputBytes
	case model.OutputBytes < model.InputBytes/16:
		// Without an output tensor, the GPU gets a copy of the embedding.
		weights[device] += model.OutputBytes + model.InputBytes
	default:
		weights[device] += model.OutputBytes
	}
	cachedLayers := map[spaceKey]int{host: layers - offloaded, device: offloaded}
	if p.hasSwitch("-nkvo", "--no-kv-offload") {
		cachedLayers = map[spaceKey]int{host: layers}
	}

	estimates = map[spaceKey]map[Class]Figure{}
	for where, bytes := range weights {
		estimates[where] = map[Class]Figure{
			Weights: figure(bytesOf(bytes), Inferred, fmt.Sprintf("the model file's tensors, with %d of %d layers on the GPU", offloaded, layers)),
			KVCache: p.estimateCache(model, cachedLayers[where]),
		}
	}
	return estimates, ""
}

// divideLayers says what --n-gpu-layers puts on the GPU. The flag counts the head as a layer, which
// llama.cpp has offloaded first since December 2025, and until then last. A build is taken to be
// newer unless it shows itself by a library with no version in its name.
func (p *process) divideLayers(gpuLayers, layers int, runtime Runtime) (repeating int, head bool) {
	unversioned := slices.ContainsFunc(p.setup.Libraries, func(library string) bool { return path.Base(library) == "libllama.so" })
	if unversioned || runtime.Name == "ollama" {
		return min(gpuLayers, layers), gpuLayers > layers
	}
	return min(max(gpuLayers-1, 0), layers), gpuLayers > 0
}

func fileBytes(model *event.Model) int64 {
	total := model.InputBytes + model.OutputBytes
	for _, bytes := range model.LayerBytes {
		total += bytes
	}
	return bytesOf(total)
}

// offload returns the device that the process uses, and the --n-gpu-layers that it is taken to have.
func (l *Ledger) offload(p *process, model *event.Model) (device spaceKey, gpuLayers int, known bool) {
	device = spaceKey{event.DeviceMemory, unknownIndex}
	var listed int
	var reported int64
	for key, s := range p.spaces {
		if key.memory == event.DeviceMemory {
			device, listed, reported = key, listed+1, reported+s.reading.now.reported
		}
	}
	if listed > 1 {
		device.index = unknownIndex
	}
	all := len(model.LayerBytes) + 1
	asked, err := strconv.Atoi(p.flag("LLAMA_ARG_N_GPU_LAYERS", "-ngl", "--n-gpu-layers", "--gpu-layers"))
	hasBackend := p.hasLibrary("libggml-cuda") || p.hasLibrary("libcuda.") || p.hasLibrary("libamdhip") || p.hasLibrary("libggml-vulkan")
	if other, settled, applies := l.otherOffload(p, listed); applies && !settled {
		return device, 0, false
	} else if applies {
		device, hasBackend = other, true
	}
	switch {
	case listed == 0 && !hasBackend && (p.wasRead || len(p.setup.Libraries) > 0 || err != nil):
		return device, 0, true
	case err == nil && asked >= 0:
		return device, asked, true
	}
	// Where the GPU shares the system's memory, runtimes give it every layer.
	return device, all, l.isUnified(device) || reported >= fileBytes(model)-int64(model.InputBytes)
}

func (p *process) estimateCache(model *event.Model, layers int) Figure {
	context, _ := strconv.ParseUint(p.flag("LLAMA_ARG_CTX_SIZE", "-c", "--ctx-size"), 10, 32)
	context = cmp.Or(context, uint64(p.servedContext()))
	keyType := cmp.Or(p.flag("LLAMA_ARG_CACHE_TYPE_K", "-ctk", "--cache-type-k"), "f16")
	valueType := cmp.Or(p.flag("LLAMA_ARG_CACHE_TYPE_V", "-ctv", "--cache-type-v"), "f16")
	switch {
	case model.KeyWidth == 0:
		return unavailable("this model's cache does not follow the plain formula, and its tensors could not be read")
	case context == 0:
		return unavailable("no flag gives the context length, and the cache's tensors could not be read")
	case !slices.Contains(layout.CacheTypes, keyType) || !slices.Contains(layout.CacheTypes, valueType):
		return unavailable("the cache type " + keyType + "/" + valueType + " is not known")
	}
	streams := int64(p.cacheStreams())
	cells := layout.StreamCells(int64(context), streams) * streams
	cellBytes := layout.RowBytes(keyType, bytesOf(model.KeyWidth)) + layout.RowBytes(valueType, bytesOf(model.ValueWidth))
	return figure(int64(layers)*cells*cellBytes, Inferred, fmt.Sprintf("%d layers × %d cells × (%d %s keys + %d %s values)",
		layers, cells, model.KeyWidth, keyType, model.ValueWidth, valueType))
}

// cacheStreams returns how many shares the command line divides the cache into. llama-server's slots
// share one cache unless their number was given.
func (p *process) cacheStreams() int {
	parallel, err := strconv.ParseUint(p.flag("LLAMA_ARG_N_PARALLEL", "-np", "--parallel"), 10, 16)
	if err != nil || p.hasSwitch("-kvu", "--kv-unified") {
		return 1
	}
	return max(int(parallel), 1)
}

// servedContext returns the cache's tokens over all sequences by the engine's account, or 0.
func (p *process) servedContext() int {
	switch {
	case p.served == nil || p.served.Sequences == 0:
		return 0
	case p.cacheStreams() == 1:
		return p.served.SequenceTokens
	}
	return p.served.SequenceTokens * p.served.Sequences
}

// otherOffload finds the device for an estimate where that may be one beyond NVML. Vulkan takes a
// little on every card, and another user's process shows on none.
func (l *Ledger) otherOffload(p *process, listed int) (device spaceKey, settled, applies bool) {
	if listed == 0 {
		hidden := len(p.setup.Libraries) == 0 && slices.ContainsFunc(l.devices.now, func(d event.DeviceSample) bool { return d.Unread > 0 })
		if !hidden || len(l.start.OtherDevices) == 0 {
			return device, false, false
		}
		// A program that is built for the CPU would ignore the flag, but is seldom given it.
		asked := p.flag("", "-ngl", "--n-gpu-layers", "--gpu-layers") != ""
		return spaceKey{event.DeviceMemory, l.start.OtherDevices[0].Index}, asked && len(l.start.OtherDevices) == 1, true
	}
	var all, most int64
	for key, s := range p.spaces {
		applies, all = applies || key.beyondNVML(), all+s.reading.now.reported
		if s.reading.now.reported > most {
			device, most = key, s.reading.now.reported
		}
	}
	return device, most > all-all/20, applies && listed > 1
}

func (l *Ledger) isUnified(key spaceKey) bool {
	return slices.ContainsFunc(l.start.OtherDevices, func(d event.Device) bool { return d.Index == key.index && d.Unified })
}
