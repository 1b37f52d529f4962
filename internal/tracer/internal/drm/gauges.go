package drm

import (
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// gauges reads the sensors. busy is the load of each engine, summed over clients.
func (c *card) gauges(busy map[string]float64, elapsed time.Duration) *event.Gauges {
	if text(c.directory, "power/runtime_status") == "suspended" {
		c.microjoule = 0
		return event.NoGauges("the card is asleep, and reading its sensors would wake it")
	}
	g := &event.Gauges{
		LoadPercent: c.sensor(c.directory, 1, "gpu_busy_percent"),
		Celsius:     c.sensor(c.hwmon, 1e3, "temp1_input", "temp2_input"),
		Watts:       c.sensor(c.hwmon, 1e6, "power1_average", "power1_input"),
		WattsLimit:  c.sensor(c.hwmon, 1e6, "power1_cap", "power1_max"),
	}
	if g.WattsLimit.Value != nil && *g.WattsLimit.Value == 0 {
		g.WattsLimit = event.Gauge{Problem: "no limit is set"}
	}
	if g.LoadPercent.Value == nil && len(busy) > 0 {
		busiest := 0.0
		for _, percent := range busy {
			busiest = max(busiest, percent)
		}
		g.LoadPercent = event.Reading(min(busiest, 100), "the busiest engine in DRM fdinfo, over the processes that can be read")
	}
	if energy := c.sensor(c.hwmon, 1, "energy1_input"); g.Watts.Value == nil && energy.Value != nil {
		now := uint64(*energy.Value)
		g.Watts = event.Gauge{Problem: needsTwoReadings}
		if c.microjoule != 0 && now >= c.microjoule && elapsed > 0 {
			g.Watts = event.Reading(float64(now-c.microjoule)/1e6/elapsed.Seconds(), "the rise of sysfs energy1_input")
		}
		c.microjoule = now
	}
	g.LinkGeneration, g.LinkWidth = c.link()
	return g
}

func (c *card) sensor(directory string, perUnit float64, names ...string) event.Gauge {
	for _, name := range names {
		if directory == "" {
			break
		}
		if value, known := number(directory, name); known {
			return event.Reading(float64(value)/perUnit, "sysfs "+name)
		}
	}
	return event.Gauge{Problem: c.driver + " gives no " + names[0] + " for this device"}
}

var generationOfRate = map[float64]float64{2.5: 1, 5: 2, 8: 3, 16: 4, 32: 5, 64: 6}

func (c *card) link() (generation, width event.Gauge) {
	if c.Unified {
		none := event.Gauge{Problem: "an integrated GPU has no PCIe link"}
		return none, none
	}
	// Navi and Arc chips sit behind a switch on the card, whose upstream port has the slot's link.
	port, vendor := c.directory, text(c.directory, "vendor")
	if upstream := filepath.Join(port, "../.."); text(port, "../vendor") == vendor && text(upstream, "vendor") == vendor && text(upstream, "../vendor") != "" {
		port = upstream
	}
	digits, _, _ := strings.Cut(text(port, "current_link_speed"), " ")
	rate, _ := strconv.ParseFloat(digits, 64)
	if generationOfRate[rate] == 0 {
		none := event.Gauge{Problem: "sysfs gives no link speed for this device"}
		return none, none
	}
	return event.Reading(generationOfRate[rate], "sysfs current_link_speed"), c.sensor(port, 1, "current_link_width")
}
