//go:build linux

package tracer

import (
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
)

var (
	samplePace = pace{idle: 250 * time.Millisecond, slowest: 250 * time.Millisecond, rest: 10, longestRest: 200 * time.Millisecond}
	surveyPace = pace{quiet: 100 * time.Millisecond, idle: time.Second, slowest: 16 * time.Second, rest: 20}
)

// startSample reads NVML if that is due.
func (s *session) startSample(now uint64) {
	if !s.devices.readable() || !s.sampling.due(now, samplePace) {
		return
	}
	s.sampling.begin(now)
	s.probes.BeginReading(now)
	s.aside(func() func() {
		sample := s.devices.sample(false)
		ended := bpf.Now()
		return func() {
			s.sampling.end(ended, true)
			for _, t := range s.targets {
				if activity, alive := s.probes.Activity(t.pid); !alive || activity.InCall || activity.LastCall >= now {
					sample.Busy = append(sample.Busy, t.pid)
				}
			}
			slices.Sort(sample.Busy)
			s.emitAt(ended, 0, sample)
		}
	})
}

// startSurvey surveys the process that has waited longest, of those that are due.
func (s *session) startSurvey(now uint64) {
	var t *target
	for _, other := range s.targets {
		if s.surveying || other.surveyor == nil || !other.surveys.due(now, surveyPace) {
			continue
		}
		if t == nil || other.surveys.ended < t.surveys.ended {
			t = other
		}
	}
	if t == nil {
		return
	}
	s.surveying = true
	t.surveys.begin(now)
	t.released = map[uint64]bool{}
	space, mappedEarlier, changes := t.space, slices.Clone(t.models.paths), t.models.changes
	s.aside(func() func() {
		bodies := t.surveyor.survey(space, mappedEarlier)
		reconcile := s.checkMappings(t, changes)
		ended := bpf.Now()
		return func() {
			s.surveying = false
			if s.targets[t.pid] == t {
				reconcile()
				t.surveys.end(ended, s.publish(t, bodies, now, ended))
			}
		}
	})
}

// publish emits what is new in a survey, less the memory that was given back while it ran.
func (s *session) publish(t *target, bodies []event.Body, began, ended uint64) (news bool) {
	for _, body := range bodies {
		if census, ok := body.(*event.Census); ok {
			census.Began = s.offset(began)
			census.Regions = slices.DeleteFunc(census.Regions, func(r event.Region) bool { return t.released[r.Address] })
			t.noteBuffers(census)
			s.noteRuntime(t, census)
		}
		if t.latest.isNews(body) {
			s.emitAt(ended, t.pid, t.torch.amend(body))
			news = true
		}
	}
	t.released, t.torch.following = nil, t.surveyor.torch.Following()
	return news
}
