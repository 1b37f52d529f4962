package attribution

import (
	"cmp"
	"fmt"
)

// askedToEnd tells the signals by which people and supervisors stop a server.
func askedToEnd(signal int) bool {
	const hangup, interrupt, pipe, terminate = 1, 2, 13, 15
	return signal == hangup || signal == interrupt || signal == pipe || signal == terminate
}

// crashSignals leaves out SIGKILL, with which Ollama ends every runner. The numbers are Linux's.
var crashSignals = map[int]string{4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 11: "SIGSEGV", 31: "SIGSYS"}

func (d *diagnosis) death() {
	exit := d.p.exit
	if exit == nil || !exit.OOMKilled && crashSignals[exit.Signal] == "" {
		return
	}
	var evidence []string
	for _, s := range d.sortedSpaces() {
		evidence = append(evidence, fmt.Sprintf("it held %s in %s: %s", size(s.total()), s, cmp.Or(listClasses(s.bytes), "nothing")))
	}
	if exit.OOMKilled {
		d.add(Finding{
			Kind: findingOOM, Space: "host", Evidence: evidence, Remedy: remedyFor(hostShortage, d.p.runtime().Name),
			Message: fmt.Sprintf("the kernel killed %s at %s because the host, or its cgroup, ran out of memory", d.p.name(), seconds(d.p.endedAt)),
		})
		return
	}
	// The latest failure comes first, and a crash that follows it is part of its story.
	if len(d.found) > 0 && !d.found[0].Recovered {
		d.found[0].Evidence = append(d.found[0].Evidence, fmt.Sprintf("it died of %s at %s", crashSignals[exit.Signal], seconds(d.p.endedAt)))
		return
	}
	d.add(Finding{Kind: findingCrash, Evidence: evidence, Message: fmt.Sprintf("%s died of %s at %s", d.p.name(), crashSignals[exit.Signal], seconds(d.p.endedAt))})
}
