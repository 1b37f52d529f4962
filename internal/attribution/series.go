package attribution

import (
	"math"
	"time"
)

// maxBins bounds a series. Its step doubles whenever it would grow past this.
const maxBins = 512

// series is the history of a rate or a level, in bins of equal length. Unlike a timeline's points,
// bins are summed when they are merged.
type series struct {
	step time.Duration
	bins []bin
}

type bin struct{ amount, seconds float64 }

// spread shares an amount out evenly over a span of time.
func (s *series) spread(from, to time.Duration, amount float64) {
	const latest = math.MaxInt64 / 4
	from = min(max(from, 0), latest)
	to, s.step = min(max(to, from+1), latest+1), max(s.step, 250*time.Millisecond)
	for to/s.step >= maxBins {
		merged := make([]bin, (len(s.bins)+1)/2)
		for i, b := range s.bins {
			merged[i/2] = bin{merged[i/2].amount + b.amount, merged[i/2].seconds + b.seconds}
		}
		s.step, s.bins = 2*s.step, merged
	}
	for i := from / s.step; i*s.step < to; i++ {
		for len(s.bins) <= int(i) {
			s.bins = append(s.bins, bin{})
		}
		overlap := (min(to, (i+1)*s.step) - max(from, i*s.step)).Seconds()
		s.bins[i].amount += amount * overlap / (to - from).Seconds()
		s.bins[i].seconds += overlap
	}
}

// hold notes that a level lasted for a span of time.
func (s *series) hold(from, to time.Duration, level float64) {
	if to > from {
		s.spread(from, to, level*(to-from).Seconds())
	}
}

// means gives the amount a second over the time that was covered, which for a level is its mean.
func (s *series) means() Series {
	out := Series{Step: s.step, Values: make([]float64, len(s.bins))}
	for i, b := range s.bins {
		if out.Values[i] = math.NaN(); b.seconds > 0 {
			out.Values[i] = b.amount / b.seconds
		}
	}
	return out
}

// rates gives the amount a second over all time until now, since where nothing was noted nothing happened.
func (s series) rates(now time.Duration) Series {
	if len(s.bins) == 0 {
		return Series{}
	}
	s.bins = append([]bin(nil), s.bins...)
	s.spread(now-1, now, 0)
	for i := range s.bins {
		s.bins[i].seconds = max(min(s.step, now-time.Duration(i)*s.step), s.step/4).Seconds()
	}
	return s.means()
}

// Until returns the part of the series that had begun by a time.
func (s Series) Until(at time.Duration) Series {
	if s.Step > 0 {
		s.Values = s.Values[:min(len(s.Values), int(max(at, 0)/s.Step)+1)]
	}
	return s
}

// Peak returns the largest value, or 0.
func (s Series) Peak() (peak float64) {
	for _, value := range s.Values {
		if value > peak {
			peak = value
		}
	}
	return peak
}
