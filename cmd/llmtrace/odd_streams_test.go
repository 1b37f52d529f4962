package main

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime/debug"
	"testing"
	"time"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/compare"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/report/text"
)

// oddValues fills event bodies with what a damaged recording could hold. It draws from few values,
// so that events often concern the same process, device and address.
type oddValues struct{ *rand.Rand }

var (
	oddNumbers = []int64{-1, 7, 256, 4096, 1 << 20, 1 << 30, 1 << 49, event.FirstHIP, event.FirstDRM, math.MaxInt64, math.MinInt64}
	oddFloats  = []float64{0, 0.5, 100, -1, 1e300, math.NaN(), math.Inf(1)}
	oddTexts   = []string{
		"", "", "", "\x1b[2J\xff", "llama-server", "vllm", "-c", "-np", "-ngl", "3", "/m.gguf", "llama", "f16", "block_count",
		"cache_k_l0", "blk.0.attn_k.weight", string(event.GGML), string(event.Torch), string(event.MainModel), string(event.GGUF),
		string(event.UsageWeights), string(event.UsageParameter), string(event.GeneratedTokens), string(event.CacheShare), string(event.FirstToken),
	}
)

func (o oddValues) number() int64 {
	if o.IntN(4) > 0 {
		return o.Int64N(4)
	}
	return oddNumbers[o.IntN(len(oddNumbers))]
}

func (o oddValues) make(kind reflect.Type) reflect.Value {
	v := reflect.New(kind).Elem()
	switch {
	case kind == reflect.TypeFor[event.Op]():
		v.SetUint(o.Uint64N(uint64(event.DoWork) + 2))
	case v.CanInt():
		v.SetInt(o.number())
	case v.CanUint():
		v.SetUint(uint64(o.number()))
	case v.CanFloat():
		v.SetFloat(oddFloats[o.IntN(len(oddFloats))])
	case v.Kind() == reflect.Bool:
		v.SetBool(o.IntN(2) == 0)
	case v.Kind() == reflect.String:
		v.SetString(oddTexts[o.IntN(len(oddTexts))])
	case v.Kind() == reflect.Pointer && o.IntN(3) > 0:
		v.Set(o.make(kind.Elem()).Addr())
	case v.Kind() == reflect.Slice:
		for range o.IntN(4) {
			v.Set(reflect.Append(v, o.make(kind.Elem())))
		}
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(kind))
		for range o.IntN(4) {
			v.SetMapIndex(o.make(kind.Key()), o.make(kind.Elem()))
		}
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				value.Set(o.make(field.Type))
			}
		}
	}
	return v
}

func (o oddValues) stream() (events []event.Event) {
	const length = 80
	kinds := event.Bodies()
	for i := range length {
		kind := kinds[o.IntN(len(kinds))]
		switch {
		case i == 0:
			kind = &event.Start{}
		case i == 1:
			kind = &event.Process{}
		case i == 2 && o.IntN(4) == 0:
			kind = &event.Checkpoint{}
		case o.IntN(2) == 0:
			kind = []event.Body{&event.Call{}, &event.Call{}, &event.Census{}}[o.IntN(3)]
		}
		body := o.make(reflect.TypeOf(kind).Elem()).Addr().Interface().(event.Body)
		if call, isCall := body.(*event.Call); isCall && o.IntN(4) > 0 {
			call.Code = 0
		}
		events = append(events, event.Event{Time: time.Duration(i) * 100 * time.Millisecond, PID: 1, Body: body})
	}
	return events
}

func writeEveryView(events []event.Event) error {
	ledger := attribution.NewLedger()
	for _, e := range events {
		ledger.Apply(e)
	}
	var failures []error
	peak, _ := ledger.Report(attribution.Peak, attribution.WithRanges)
	end, _ := ledger.Report(attribution.End, attribution.WithRanges)
	for _, report := range []*attribution.Report{peak, end} {
		for _, f := range formats {
			if f.write != nil {
				failures = append(failures, f.write(io.Discard, report))
			}
		}
		options := text.Options{Verbose: true}
		failures = append(failures, text.Write(io.Discard, report, options), text.Inspect(io.Discard, report, options))
	}
	diff := compare.Runs(compare.Run{Peak: peak, Settled: peak, End: peak}, compare.Run{Peak: end, Settled: end, End: end})
	return errors.Join(errors.Join(failures...), writeJSON(io.Discard, diff), text.Diff(io.Discard, diff, text.Options{}),
		writeProjected(io.Discard, ledger, end, text.Options{}))
}

func TestEveryViewIsWrittenWhateverARecordingHolds(t *testing.T) {
	for seed := range uint64(150) {
		func() {
			defer func() {
				if cause := recover(); cause != nil {
					t.Errorf("seed %d: %v\n%s", seed, cause, debug.Stack())
				}
			}()
			if err := writeEveryView(oddValues{rand.New(rand.NewPCG(seed, 0))}.stream()); err != nil {
				t.Errorf("seed %d: %v", seed, err)
			}
		}()
	}
}
