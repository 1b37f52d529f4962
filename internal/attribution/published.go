package attribution

import (
	"cmp"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// publishedTally sums what an engine's own metrics have gained during the trace.
type publishedTally struct {
	source, problem string
	// latest is the last reading that succeeded.
	latest     *event.EngineMetrics
	latestAt   time.Duration
	counters   map[event.Metric]float64
	histograms map[event.Metric]event.Histogram
	// timed holds the tokens that came between two readings, and the time between those.
	timed                         rate
	peakShare                     float64
	tokens, prompts, cachedTokens series
}

func (p *process) publish(now time.Duration, m *event.EngineMetrics) {
	if p.published == nil {
		p.published = &publishedTally{counters: map[event.Metric]float64{}, histograms: map[event.Metric]event.Histogram{}}
	}
	t := p.published
	if t.source, t.problem = m.Source, m.Problem; m.Problem != "" {
		return
	}
	// What an engine did before the attach is not the trace's.
	before := t.latest
	if before == nil && p.Preexisting {
		before = m
	} else if before == nil {
		before = &event.EngineMetrics{}
	}
	gains := map[event.Metric]float64{}
	for metric, counter := range m.Counters {
		// A counter that falls has started again.
		if gains[metric] = valueOf(counter) - valueOf(before.Counters[metric]); gains[metric] < 0 {
			gains[metric] = valueOf(counter)
		}
		t.counters[metric] += gains[metric]
	}
	for metric, h := range m.Histograms {
		t.histograms[metric] = grown(t.histograms[metric], before.Histograms[metric], h)
	}
	share := valueOf(m.Levels[event.CacheShare])
	if t.latest != nil {
		t.tokens.spread(t.latestAt, now, gains[event.GeneratedTokens])
		t.prompts.spread(t.latestAt, now, gains[event.PromptTokens])
		t.cachedTokens.hold(t.latestAt, now, share*valueOf(m.Levels[event.CacheCapacity]))
		if gains[event.GeneratedTokens] > 0 {
			t.timed.add(int(gains[event.GeneratedTokens]), now-t.latestAt)
			p.host.worked = true
		}
	}
	t.latest, t.latestAt, t.peakShare = m, now, max(t.peakShare, share)
}

func (t *publishedTally) report() *Generation {
	if t.latest == nil {
		return noGeneration(t.problem)
	}
	const absent, idle = "the engine does not publish it", "the engine timed nothing during the trace"
	from := func(readings map[event.Metric]event.Gauge, metric event.Metric, value float64) Gauge {
		if reading := readings[metric]; reading.Value != nil {
			return known(value, Measured, reading.Source)
		}
		return unknown(absent)
	}
	counter := func(metric event.Metric) Gauge { return from(t.latest.Counters, metric, t.counters[metric]) }
	level := func(metric event.Metric) Gauge {
		return from(t.latest.Levels, metric, valueOf(t.latest.Levels[metric]))
	}
	latency := func(metric event.Metric) Latency {
		if h, published := t.histograms[metric]; published {
			return publishedLatency(h, idle)
		}
		return Latency{Basis: Unavailable, Reason: absent}
	}
	quotient := func(tokens, seconds Gauge) Gauge {
		if tokens.Value == nil || seconds.Value == nil || *seconds.Value == 0 {
			return unknown(cmp.Or(tokens.Reason, seconds.Reason, idle))
		}
		return known(*tokens.Value / *seconds.Value, Measured, tokens.Source+" over "+seconds.Source)
	}

	g := noGeneration(absent)
	g.Source, g.Reason = "the engine's "+t.source, t.problem
	g.Steps, g.GeneratedTokens, g.Prefill.Tokens = counter(event.EngineSteps), counter(event.GeneratedTokens), counter(event.PromptTokens)
	g.Errors, g.Preemptions = counter(event.FailedRequests), counter(event.Preemptions)
	g.Running, g.Waiting = level(event.RunningRequests), level(event.WaitingRequests)
	g.FirstToken, g.BetweenTokens = latency(event.FirstToken), latency(event.BetweenTokens)
	g.Prefill.TokensPerSecond = quotient(counter(event.TimedPromptTokens), counter(event.PromptSeconds))
	g.Decode.TokensPerSecond = quotient(g.GeneratedTokens, counter(event.DecodeSeconds))
	if gaps, published := t.histograms[event.BetweenTokens]; published {
		g.Decode.TokensPerSecond = quotient(known(float64(gaps.Count), Measured, "the count of "+gaps.Source), known(gaps.Sum, Measured, "its sum"))
	}
	if firsts, published := t.histograms[event.FirstToken]; published {
		g.Requests = known(float64(firsts.Count), Measured, firsts.Source)
		if g.GeneratedTokens.Value != nil {
			g.Decode.Tokens = known(max(*g.GeneratedTokens.Value-float64(firsts.Count), 0), Inferred, g.GeneratedTokens.Source+" less each request's first")
		}
	}
	if g.Throughput = t.timed.gauge(g.GeneratedTokens.Source+", over the intervals between readings in which it rose", idle); g.Throughput.Value != nil {
		g.Throughput.Basis = Inferred
	}
	g.KV.ReservedTokens = level(event.CacheCapacity)
	if share := level(event.CacheShare); share.Value != nil {
		g.KV.UsedPercent, g.KV.PeakPercent = known(100**share.Value, Measured, share.Source), known(100*t.peakShare, Measured, share.Source)
	}
	g.Tokens, g.Prompts, g.Cached = t.tokens.means(), t.prompts.means(), t.cachedTokens.means()
	return g
}
