package top

import (
	"context"
	"slices"
	"time"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/report/display"
)

// Source is the machine. Its functions are called from other goroutines.
type Source struct {
	// List is called again Interval after it returned.
	List     func() *attribution.Report
	Interval time.Duration
	Inspect  func(pid int) (*attribution.Report, error)
	// CanAttach says why tracing is not possible.
	CanAttach func() error
}

// Live shows the machine until the user quits or ctx ends. It returns the PID that the user chose
// to attach to, or 0.
func Live(ctx context.Context, source Source, layout Layout) (attach int, err error) {
	// The renderer wakes at this rate even when nothing has changed.
	const framesPerSecond = 12
	m := newModel(source, layout)
	program := tea.NewProgram(m, tea.WithoutSignalHandler(), tea.WithFPS(framesPerSecond))
	defer context.AfterFunc(ctx, program.Quit)()
	_, err = program.Run()
	return m.attach, err
}

type screen uint8

const (
	listScreen screen = iota
	processScreen
	inspectionScreen
	deviceScreen
)

type model struct {
	table
	source  Source
	layout  Layout
	height  int
	report  *attribution.Report
	history history

	screen screen
	// selected is a PID, so that the selection follows a process when the order changes.
	selected, scroll int
	typing           bool
	inspection       *attribution.Report
	message          string
	attach           int
}

type inspectedMsg struct {
	report *attribution.Report
	err    error
}

func newModel(source Source, layout Layout) *model {
	return &model{table: table{display.NewPalette(layout.Color), 80}, height: 24, source: source, layout: layout, history: history{}}
}

func (m *model) Init() tea.Cmd { return m.list }

func (m *model) list() tea.Msg { return m.source.List() }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		// A terminal with no size set reports 0 by 0.
		if msg.Width > 0 && msg.Height > 0 {
			m.width, m.height = msg.Width, msg.Height
		}
	case *attribution.Report:
		m.report = msg
		m.history.add(msg)
		if m.screen == listScreen {
			m.move(0)
		}
		return m, tea.Tick(m.source.Interval, func(time.Time) tea.Msg { return m.list() })
	case inspectedMsg:
		if m.message = ""; msg.err != nil {
			m.message = msg.err.Error()
		} else {
			m.inspection = msg.report
			m.show(inspectionScreen)
		}
	case tea.KeyPressMsg:
		if m.message = ""; msg.String() == "ctrl+c" {
			return m, tea.Quit
		} else if m.typing {
			m.edit(msg)
			return m, nil
		}
		return m, m.press(msg.String())
	}
	return m, nil
}

func (m *model) press(key string) tea.Cmd {
	const all = 1 << 20
	steps := map[string]int{"up": -1, "k": -1, "down": 1, "j": 1, "pgup": -m.height / 2, "pgdown": m.height / 2, "home": -all, "end": all}
	switch key {
	case "q":
		return tea.Quit
	case "esc", "left":
		if m.screen == listScreen {
			m.layout.Filter = ""
		}
		m.show(listScreen)
	case "d":
		m.show(deviceScreen)
	case "s":
		m.layout.Sort = SortKeys[(max(slices.Index(SortKeys, m.layout.Sort), 0)+1)%len(SortKeys)]
	case "t":
		m.layout.Tree = !m.layout.Tree
	case "/":
		m.typing = true
		m.show(listScreen)
	case "enter", "right", "i", "a":
		return m.actOnProcess(key)
	}
	if m.screen == listScreen {
		m.move(steps[key])
	} else {
		m.scroll += steps[key]
	}
	return nil
}

func (m *model) actOnProcess(key string) tea.Cmd {
	pid := m.selected
	switch {
	case m.process() == nil:
		m.message = "no running process is selected"
	case key == "i":
		m.message = "inspecting…"
		return func() tea.Msg {
			report, err := m.source.Inspect(pid)
			return inspectedMsg{report, err}
		}
	case key == "a":
		if err := m.source.CanAttach(); err != nil {
			m.message = err.Error()
			return nil
		}
		m.attach = pid
		return tea.Quit
	default:
		m.show(processScreen)
	}
	return nil
}

func (m *model) show(s screen) { m.screen, m.scroll = s, 0 }

func (m *model) edit(key tea.KeyPressMsg) {
	filter := &m.layout.Filter
	switch key.String() {
	case "esc":
		*filter, m.typing = "", false
	case "enter":
		m.typing = false
	case "backspace":
		_, last := utf8.DecodeLastRuneInString(*filter)
		*filter = (*filter)[:len(*filter)-last]
	default:
		*filter += key.Text
	}
	m.move(0)
}

func (m *model) entries() []entry {
	if m.report == nil {
		return nil
	}
	return m.layout.entries(m.report.Processes)
}

// move steps through the list. With no step it only makes sure that something in it is selected.
func (m *model) move(step int) {
	entries := m.entries()
	at := slices.IndexFunc(entries, func(e entry) bool { return e.PID == m.selected })
	if m.selected = 0; len(entries) > 0 {
		m.selected = entries[min(max(at+step, 0), len(entries)-1)].PID
	}
}

// process returns the selected process, or nil if it has gone.
func (m *model) process() *attribution.Process {
	for _, e := range m.entries() {
		if e.PID == m.selected {
			return e.Process
		}
	}
	return nil
}
