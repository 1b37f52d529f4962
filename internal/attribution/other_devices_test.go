package attribution

import (
	"slices"
	"testing"

	"github.com/llmtrace/llmtrace/internal/event"
)

func TestWhereAnEstimateGoesBeyondNVML(t *testing.T) {
	holds := func(bytes uint64) event.DeviceSample {
		return event.DeviceSample{Holders: []event.Holder{{PID: 7, Bytes: &bytes, Source: "DRM fdinfo"}}}
	}
	unread := event.DeviceSample{Unread: 3}
	for name, c := range map[string]struct {
		flags []string
		cards []event.DeviceSample
		want  []string
	}{
		"a little on one card and much on another": {[]string{"-ngl", "99"}, []event.DeviceSample{holds(1), holds(900)}, []string{"drm:1", "host"}},
		"much on both":                      {[]string{"-ngl", "99"}, []event.DeviceSample{holds(800), holds(900)}, nil},
		"another user's, told to offload":   {[]string{"-ngl", "99"}, []event.DeviceSample{unread}, []string{"drm:0", "host"}},
		"another user's, which may offload": {nil, []event.DeviceSample{unread}, nil},
		"on no card":                        {nil, []event.DeviceSample{{}}, []string{"host"}},
	} {
		start := &event.Start{Mode: "ps", NVMLProblem: "there is none"}
		for i := range c.cards {
			c.cards[i].Index = event.FirstDRM + i
			start.OtherDevices = append(start.OtherDevices, event.Device{Index: event.FirstDRM + i})
		}
		model := event.Model{Path: "/m.gguf", Role: event.MainModel, Evidence: []string{event.OnCommandLine}, LayerBytes: []uint64{400, 400}, InputBytes: 50}
		ledger := NewLedger()
		for _, body := range []event.Body{
			start, &event.Process{Command: append([]string{"llama-server"}, c.flags...), Preexisting: true},
			&event.Gap{Reason: "it may not be read"}, &event.Models{Files: []event.Model{model}}, &event.Sample{Others: c.cards},
		} {
			ledger.Apply(event.Event{PID: 7, Body: body})
		}
		report, _ := ledger.Report(End, Summary)
		var withWeights []string
		for _, m := range report.Processes[0].Memory {
			if m.Classes[Weights].Value() > 0 {
				withWeights = append(withWeights, m.Space)
			}
		}
		if !slices.Equal(withWeights, c.want) {
			t.Errorf("%s: weights are in %v, want %v", name, withWeights, c.want)
		}
	}
}
