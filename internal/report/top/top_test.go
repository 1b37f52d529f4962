package top

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/event"
)

const hostile = "\x1b]0;x\a\u202e"

// machine has so many GPUs, and 30 processes of which each holds more than the one before. The
// last is the child of the first.
func machine(devices int) *attribution.Report {
	const processes = 30
	ledger, start, sample := attribution.NewLedger(), &event.Start{Mode: "ps"}, &event.Sample{}
	for i := range devices {
		start.Devices = append(start.Devices, event.Device{Index: i, Name: "NVIDIA H100 80GB HBM3 with a long name" + hostile, Bytes: 80 << 30})
		gauges := event.NoGauges("asleep" + hostile)
		gauges.LoadPercent = event.Reading(100, "test")
		sample.Devices = append(sample.Devices, event.DeviceSample{Index: i, Used: new(uint64(70 << 30)), Gauges: gauges})
	}
	ledger.Apply(event.Event{Body: start})
	for pid := 1; pid <= processes; pid++ {
		ledger.Apply(event.Event{PID: pid, Body: &event.Process{Parent: pid / processes, Command: []string{fmt.Sprint("job", pid, hostile)}, User: hostile, Preexisting: true}})
		ledger.Apply(event.Event{PID: pid, Body: &event.Container{Runtime: "docker", ID: "abc", Name: fmt.Sprint("box", pid, hostile)}})
		sample.Devices[0].Holders = append(sample.Devices[0].Holders, event.Holder{PID: pid, Name: "job", Bytes: new(uint64(pid) << 26)})
	}
	ledger.Apply(event.Event{Body: sample})
	report, _ := ledger.Report(attribution.End, attribution.Summary)
	return report
}

func started(devices int) *model {
	m := newModel(Source{
		Inspect:   func(int) (*attribution.Report, error) { return machine(1), nil },
		CanAttach: func() error { return errors.New("tracing needs root") },
	}, Layout{})
	m.Update(machine(devices))
	return m
}

func (m *model) hit(keys ...string) string {
	named := map[string]rune{"enter": tea.KeyEnter, "esc": tea.KeyEscape, "end": tea.KeyEnd}
	for _, key := range keys {
		press := tea.KeyPressMsg{Code: named[key]}
		if press.Code == 0 {
			press = tea.KeyPressMsg{Code: rune(key[0]), Text: key}
		}
		if _, next := m.Update(press); next != nil {
			m.Update(next())
		}
	}
	return strings.Join(m.lines(), "\n")
}

func TestEveryScreenFitsAndIsInert(t *testing.T) {
	for _, window := range []tea.WindowSizeMsg{{Width: 80, Height: 24}, {Width: 200, Height: 60}, {Width: 9, Height: 3}, {Width: 1, Height: 1}} {
		for _, devices := range []int{1, 16} {
			m := started(devices)
			m.Update(window)
			for _, key := range []string{"end", "t", "enter", "end", "i", "a", "d", "end", "esc", "/", "z"} {
				screen := m.hit(key)
				tooWide := slices.ContainsFunc(m.lines(), func(line string) bool { return ansi.StringWidth(line) > window.Width })
				if len(m.lines()) != window.Height || tooWide || strings.ContainsAny(screen, "\x1b\a\u202e") {
					t.Fatalf("at %v after %s:\n%q", window, key, screen)
				}
			}
		}
	}
}

func TestTheTableIsInertAndFitsEightyColumns(t *testing.T) {
	var out strings.Builder
	if err := Write(&out, machine(2), Layout{Width: 80}); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(out.String()) {
		if ansi.StringWidth(line) > 80 || strings.ContainsAny(line, "\x1b\a\u202e") {
			t.Errorf("%q", line)
		}
	}
}

func TestKeys(t *testing.T) {
	for _, c := range []struct {
		keys         []string
		want, absent string
	}{
		{nil, ">      30 job30", "job1\\"},
		{[]string{"end"}, ">       1 job1", "job30"},
		{[]string{"s", "s", "s", "s"}, "s by pid", ""},
		{[]string{"t", "end"}, "└ job30", ""},
		{[]string{"/", "BOX17", "enter"}, ">      17 job17", "job30"},
		{[]string{"/", "nothing"}, nothingFound, "job"},
		{[]string{"j", "enter"}, "docker box29", "WEIGHTS"},
		{[]string{"d"}, "temperature is unavailable: asleep", "WEIGHTS"},
		{[]string{"i"}, "Hardware", "WEIGHTS"},
		{[]string{"a"}, "tracing needs root", ""},
	} {
		if screen := started(1).hit(c.keys...); !strings.Contains(screen, c.want) || c.absent != "" && strings.Contains(screen, c.absent) {
			t.Errorf("after %v, want %q and not %q in\n%s", c.keys, c.want, c.absent, screen)
		}
	}
}

func TestAttachEndsTheViewWithThePID(t *testing.T) {
	m := started(1)
	m.source.CanAttach = func() error { return nil }
	if m.hit("j", "a"); m.attach != 29 {
		t.Errorf("it would attach to %d", m.attach)
	}
}

func TestHistoryShowsEachReading(t *testing.T) {
	m := started(1)
	emptier := machine(1)
	emptier.Hardware.Devices[0].Used.Bytes = new(int64(20 << 30))
	if m.Update(emptier); !strings.Contains(m.hit(), "·▇▂ 80.0G") {
		t.Error(m.hit())
	}
}

func TestSize(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0", 512: "0.50K", 999 << 20: "999M", 1000 << 20: "0.98G", 24 << 30: "24.0G", -3 << 20: "-3.00M"} {
		if got := size(bytes); got != want {
			t.Errorf("size(%d) = %s, want %s", bytes, got, want)
		}
	}
}

func TestATerminalWithNoSizeStillShowsTheList(t *testing.T) {
	m := started(1)
	m.Update(tea.WindowSizeMsg{})
	if shown := strings.Join(m.lines(), "\n"); !strings.Contains(shown, "job30") {
		t.Errorf("it shows %q", shown)
	}
}
