package engine

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/llmtrace/llmtrace/internal/event"
)

const (
	metricsPath = "/metrics"
	maxBuckets  = 128
)

// names lists what the engines call each metric. The first that is present is taken. A histogram
// gives a counter by its _sum or _count.
type names map[event.Metric]string

var (
	counterNames = names{
		event.PromptTokens:      "vllm:prompt_tokens_total sglang:prompt_tokens_total llamacpp:prompt_tokens_total",
		event.GeneratedTokens:   "vllm:generation_tokens_total sglang:generation_tokens_total llamacpp:tokens_predicted_total",
		event.EngineSteps:       "vllm:iteration_tokens_total_count llamacpp:n_decode_total",
		event.Preemptions:       "vllm:num_preemptions_total sglang:num_retracted_requests_total",
		event.TimedPromptTokens: "vllm:request_prompt_tokens_sum llamacpp:prompt_tokens_total",
		event.PromptSeconds:     "vllm:request_prefill_time_seconds_sum llamacpp:prompt_seconds_total",
		event.DecodeSeconds:     "llamacpp:tokens_predicted_seconds_total",
	}
	levelNames = names{
		event.RunningRequests: "vllm:num_requests_running sglang:num_running_reqs llamacpp:requests_processing",
		event.WaitingRequests: "vllm:num_requests_waiting sglang:num_queue_reqs llamacpp:requests_deferred",
		event.CacheShare:      "vllm:kv_cache_usage_perc vllm:gpu_cache_usage_perc sglang:token_usage llamacpp:kv_cache_usage_ratio",
		event.CacheCapacity:   "sglang:max_total_num_tokens",
	}
	histogramNames = names{
		event.FirstToken:    "vllm:time_to_first_token_seconds sglang:time_to_first_token_seconds",
		event.BetweenTokens: "vllm:inter_token_latency_seconds vllm:time_per_output_token_seconds sglang:inter_token_latency_seconds",
	}
)

// HasMetrics reports whether a command line is that of a server whose metrics may be read.
//
// Reading llama-server's resets the rates that it gives its other scrapers, so that is done only as
// a last resort. It is never done where it would wake a server or make a router load a model.
func HasMetrics(arguments []string, lastResort bool) bool {
	has := func(flags ...string) bool {
		return slices.ContainsFunc(arguments, func(argument string) bool { return slices.Contains(flags, argument) })
	}
	switch apiOf(arguments) {
	case vllm:
		return !has("--disable-log-stats", "--headless")
	case sglang:
		return has("--enable-metrics")
	case llamaServer:
		return lastResort && has("--metrics") && has("-m", "--model", "-hf", "--hf-repo") && !has("--sleep-idle-seconds")
	}
	return false
}

// Metrics reads the endpoint of a server for which HasMetrics holds.
func Metrics(pid int, arguments []string) *event.EngineMetrics {
	answer, err := getFromAny(pid, apiOf(arguments).addresses(pid, arguments), metricsPath)
	metrics := &event.EngineMetrics{}
	if err == nil {
		metrics, err = parseMetrics(answer)
	}
	if err != nil {
		metrics = &event.EngineMetrics{Problem: "its metrics could not be read: " + err.Error()}
	}
	metrics.Source = "GET " + metricsPath
	return metrics
}

type families map[string]*dto.MetricFamily

func parseMetrics(answer []byte) (*event.EngineMetrics, error) {
	parsed, err := parseFamilies(answer)
	if err != nil {
		// The parser's own message quotes the answer, which may be anything.
		return nil, errors.New("the answer is not in Prometheus's format")
	}
	all := families(parsed)
	m := &event.EngineMetrics{Counters: pick(counterNames, all.number), Levels: pick(levelNames, all.number), Histograms: pick(histogramNames, all.histogram)}
	all.addVLLM(m)
	if len(m.Counters)+len(m.Levels) == 0 {
		return nil, errors.New("the answer has no metric that is known")
	}
	return m, nil
}

func parseFamilies(answer []byte) (_ map[string]*dto.MetricFamily, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the parser failed: %v", cause)
		}
	}()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(bytes.NewReader(answer))
}

func pick[T any](table names, read func(name string) (T, bool)) map[event.Metric]T {
	picked := map[event.Metric]T{}
	for metric, candidates := range table {
		for name := range strings.FieldsSeq(candidates) {
			if value, found := read(name); found {
				picked[metric] = value
				break
			}
		}
	}
	return picked
}

// number sums over labels, such as a server's several engines. Of shares it takes the mean.
func (f families) number(name string) (event.Gauge, bool) {
	family, value := f[name], func(m *dto.Metric) float64 {
		return m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetUntyped().GetValue()
	}
	if base, cut := strings.CutSuffix(name, "_sum"); cut {
		family, value = f[base], func(m *dto.Metric) float64 { return m.GetHistogram().GetSampleSum() }
	} else if base, cut := strings.CutSuffix(name, "_count"); cut {
		family, value = f[base], func(m *dto.Metric) float64 { return float64(m.GetHistogram().GetSampleCount()) }
	}
	total, series := 0.0, firstRanks(family)
	for _, m := range series {
		total += value(m)
	}
	if strings.Contains(name, "usage") {
		total /= float64(len(series))
	}
	return event.Reading(total, name), len(series) > 0 && sensible(total)
}

// sensible also keeps out what JSON cannot hold.
func sensible(value float64) bool { return value >= 0 && value < 1<<53 }

// firstRanks leaves out the copies that SGLang's other tensor and pipeline ranks publish.
func firstRanks(family *dto.MetricFamily) []*dto.Metric {
	return slices.DeleteFunc(slices.Clone(family.GetMetric()), func(m *dto.Metric) bool {
		return strings.Trim(label(m, "tp_rank")+label(m, "pp_rank"), "0") != ""
	})
}

func label(m *dto.Metric, name string) string {
	for _, pair := range m.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

func (f families) histogram(name string) (event.Histogram, bool) {
	h, counts := event.Histogram{Source: name}, map[float64]uint64{}
	for _, m := range firstRanks(f[name]) {
		h.Count, h.Sum = h.Count+m.GetHistogram().GetSampleCount(), h.Sum+m.GetHistogram().GetSampleSum()
		for _, bucket := range m.GetHistogram().GetBucket() {
			if sensible(bucket.GetUpperBound()) {
				counts[bucket.GetUpperBound()] += bucket.GetCumulativeCount()
			}
		}
	}
	h.Bounds = slices.Sorted(maps.Keys(counts))
	for _, bound := range h.Bounds {
		h.Counts = append(h.Counts, counts[bound])
	}
	return h, len(counts) > 0 && len(counts) <= maxBuckets && sensible(h.Sum)
}

// addVLLM reads the two figures that vLLM keeps in labels.
func (f families) addVLLM(into *event.EngineMetrics) {
	const finished, config = "vllm:request_success_total", "vllm:cache_config_info"
	var failed, capacity float64
	for _, m := range f[finished].GetMetric() {
		if label(m, "finished_reason") == "error" {
			failed += m.GetCounter().GetValue()
			if sensible(failed) {
				into.Counters[event.FailedRequests] = event.Reading(failed, finished+`{finished_reason="error"}`)
			}
		}
	}
	for _, m := range f[config].GetMetric() {
		blocks, _ := strconv.ParseUint(label(m, "num_gpu_blocks"), 10, 32)
		tokens, _ := strconv.ParseUint(label(m, "block_size"), 10, 16)
		capacity += float64(blocks * tokens)
	}
	if capacity > 0 {
		into.Levels[event.CacheCapacity] = event.Reading(min(capacity, 1<<53), config)
	}
}
