package attribution

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// When names the moment that a report shows.
type When struct {
	name   string
	offset time.Duration
}

// The moments that have names.
var (
	// Default is OOM if there was one, Peak if the target has exited, and else End.
	Default = When{}
	// Peak is the moment of the largest total on the devices, or on the host if there is none.
	Peak = When{name: "peak"}
	// End is the last moment at which each process was alive.
	End = When{name: "end"}
	// OOM is the last time that memory ran out.
	OOM = When{name: "oom"}
	// Now is End without the processes that have exited.
	Now = When{name: "now"}
)

// Offset is the moment so long after the start.
func Offset(offset time.Duration) When { return When{name: "offset", offset: offset} }

// ParseWhen reads "peak", "end", "oom" or a time from the start, such as "12.5s". "" is Default.
func ParseWhen(text string) (When, error) {
	for _, named := range []When{Default, Peak, End, OOM} {
		if text == named.name {
			return named, nil
		}
	}
	withUnit := text
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		withUnit += "s"
	}
	offset, err := time.ParseDuration(withUnit)
	if err != nil || offset < 0 {
		return When{}, fmt.Errorf("%q is no moment; use peak, end, oom or a time such as 12.5s", text)
	}
	return Offset(offset), nil
}

// Expect tells the ledger, before any event, which moment will be asked for. Only a time needs it.
func (l *Ledger) Expect(when When) {
	if when.name == "offset" {
		l.offset = &when.offset
	}
}

// A mark is a past moment that can still be reported. It costs nothing to move, because a block is
// kept for it only when it is freed, and a value only when it changes. Blocks are classified when
// they are reported, so later evidence corrects a marked moment too.
type mark struct {
	// change is 0 until the mark is set.
	change uint64
	time   time.Duration
}

// A parameter named which holds one of these: an index of Ledger.marks, or present.
const (
	peakMark = iota
	oomMark
	offsetMark
	markCount
	// present stands for no mark.
	present = markCount
)

func (l *Ledger) setMark(which int) { l.marks[which] = mark{l.change, l.now} }

func (l *Ledger) passOffset(now time.Duration) {
	if l.offset != nil && now > *l.offset && l.marks[offsetMark].change == 0 {
		l.marks[offsetMark] = mark{l.change, *l.offset}
		// Later readings of NVML are not to count as part of this moment.
		l.change++
	}
}

type totals struct{ device, elsewhere int64 }

func (t *totals) add(memory event.Memory, bytes int64) {
	if memory == event.DeviceMemory {
		t.device += bytes
	} else {
		t.elsewhere += bytes
	}
}

// notePeak breaks a tie on the devices by what is held elsewhere, and then by taking the later
// moment, so that the peak of a server has its host buffers and a reading of NVML.
func (l *Ledger) notePeak() {
	if l.held != (totals{}) && (l.held.device > l.highest.device || l.held.device == l.highest.device && l.held.elsewhere >= l.highest.elsewhere) {
		l.highest = l.held
		l.setMark(peakMark)
	}
}

// resolve returns the mark for a moment, and the moment's name.
func (l *Ledger) resolve(when When) (which int, name string, err error) {
	if when == Default {
		switch {
		case l.marks[oomMark].change != 0:
			when = OOM
		case l.root != nil && l.root.ended != 0:
			when = Peak
		default:
			when = End
		}
	}
	switch {
	case when == OOM && l.marks[oomMark].change == 0:
		return 0, "", errors.New("memory never ran out in this trace; use --at peak or --at end")
	case when == OOM:
		return oomMark, when.name, nil
	case when == Peak && l.marks[peakMark].change != 0:
		return peakMark, when.name, nil
	case when.name == "offset" && l.marks[offsetMark].change != 0:
		return offsetMark, when.name, nil
	case when.name == "offset" && when.offset > l.now:
		return 0, "", fmt.Errorf("the trace ends at %s, before %s; use --at end", l.now.Round(time.Millisecond), when.offset)
	}
	return present, when.name, nil
}

// timeOf returns the time of a mark, or for the present the last at which the process was alive.
func (l *Ledger) timeOf(which int, p *process) time.Duration {
	switch {
	case which != present:
		return l.marks[which].time
	case p.ended != 0:
		return p.endedAt
	}
	return l.now
}

// versioned is a value that remembers what it was at each mark.
type versioned[T any] struct {
	now   T
	saved [markCount]struct {
		change uint64
		value  T
	}
}

// edit returns the value, to be changed from now on.
func (v *versioned[T]) edit(l *Ledger) *T {
	for which, m := range l.marks {
		if saved := &v.saved[which]; m.change != 0 && m.change < l.change && saved.change != m.change {
			saved.change, saved.value = m.change, v.now
		}
	}
	return &v.now
}

// amend changes the value as from an earlier change.
func (v *versioned[T]) amend(l *Ledger, since uint64, change func(*T)) {
	change(v.edit(l))
	for which, m := range l.marks {
		if saved := &v.saved[which]; m.change >= since && saved.change == m.change {
			change(&saved.value)
		}
	}
}

func (v *versioned[T]) at(l *Ledger, which int) T {
	if which != present && v.saved[which].change == l.marks[which].change {
		return v.saved[which].value
	}
	return v.now
}
