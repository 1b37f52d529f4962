package attribution

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

// This file is about the devices that NVML does not know.

func (k spaceKey) beyondNVML() bool {
	return k.memory == event.DeviceMemory && k.index >= event.FirstHIP
}

func otherSpaceName(index int) string {
	switch {
	case index == event.UnknownHIPDevice:
		return "hip:?"
	case index < event.FirstDRM:
		return "hip:" + strconv.Itoa(index-event.FirstHIP)
	}
	return "drm:" + strconv.Itoa(index-event.FirstDRM)
}

// onHIP reports whether a place is on an AMD device. Runtimes built for HIP go on calling it CUDA.
func (p *process) onHIP(key placeKey) bool {
	return key.memory == event.DeviceMemory && (key.ordinal >= event.FirstHIP || p.hasLibrary("libamdhip") && !p.hasLibrary("libcuda."))
}

// hipSpace undoes HIP's choice of visible devices, and then ROCr's beneath it.
func (l *Ledger) hipSpace(p *process, ordinal int) spaceKey {
	unknown := spaceKey{event.DeviceMemory, event.UnknownHIPDevice}
	devices := slices.DeleteFunc(slices.Clone(l.start.OtherDevices), func(d event.Device) bool { return d.Index >= event.FirstDRM })
	if len(devices) == 1 {
		return spaceKey{event.DeviceMemory, devices[0].Index}
	}
	if ordinal == event.UnknownHIPDevice {
		ordinal = event.UnknownDevice
	}
	ordinal %= event.FirstHIP
	settings := p.setup.Environment
	for _, list := range []string{cmp.Or(settings["HIP_VISIBLE_DEVICES"], settings["CUDA_VISIBLE_DEVICES"]), settings["ROCR_VISIBLE_DEVICES"]} {
		if list == "" {
			continue
		}
		visible := strings.Split(list, ",")
		if len(visible) == 1 {
			ordinal = 0
		}
		if ordinal < 0 || ordinal >= len(visible) {
			return unknown
		}
		number, err := strconv.ParseUint(strings.TrimSpace(visible[ordinal]), 10, 8)
		if err != nil {
			return unknown
		}
		ordinal = int(number)
	}
	if ordinal < 0 {
		return unknown
	}
	return spaceKey{event.DeviceMemory, event.FirstHIP + ordinal}
}

// readOthers notes the drivers' figures for a process. Unlike NVML's they decide nothing.
func (l *Ledger) readOthers(p *process, sample *event.Sample, busy bool) {
	for _, device := range sample.Others {
		key, holder := spaceKey{event.DeviceMemory, device.Index}, holderOf(&device, p.pid)
		// Vulkan opens every card, whether it will use it or not.
		idle := holder == nil || holder.Bytes != nil && *holder.Bytes == 0 && (holder.Spill == nil || *holder.Spill == 0)
		if idle && p.spaces[key] == nil {
			continue
		}
		s := p.space(key)
		r := reading{problem: "the driver does not list this process on this device"}
		switch {
		case holder == nil && s.reading.now.listed:
			// The process is exiting, and its last reading stands.
			continue
		case holder == nil:
		case holder.Bytes == nil:
			r.problem = holder.Problem
		default:
			r = reading{listed: true, reported: bytesOf(*holder.Bytes), total: s.total(), time: l.now, busy: busy}
		}
		r.source = holderSource(holder)
		*s.reading.edit(l) = r
	}
}

// mayUseOthers reports whether NVML's silence about a process leaves open that it holds device memory.
func (p *process) mayUseOthers(sample *event.Sample) bool {
	return p.hasLibrary("libamdhip") || slices.ContainsFunc(sample.Others, func(d event.DeviceSample) bool { return holderOf(&d, p.pid) != nil })
}

func holderSource(holder *event.Holder) string {
	if holder == nil {
		return ""
	}
	return holder.Source
}
