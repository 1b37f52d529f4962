package attribution

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// size spells bytes for a sentence.
func size(bytes int64) string {
	if bytes < 0 {
		return "-" + size(-max(bytes, -1<<62))
	}
	return humanize.IBytesN(uint64(bytes), 3)
}

func seconds(length time.Duration) string {
	if length >= time.Minute {
		return length.Round(time.Second).String()
	}
	return fmt.Sprintf("%.1f s", length.Seconds())
}

// listClasses names the classes that hold anything.
func listClasses(bytes [ClassCount]int64) string {
	var held []string
	for class := range ClassCount {
		if bytes[class] != 0 {
			held = append(held, class.prose()+" "+size(bytes[class]))
		}
	}
	return strings.Join(held, ", ")
}

func (c Class) prose() string { return strings.ReplaceAll(c.String(), "kv_", "KV ") }

func (p *process) name() string {
	program := cmp.Or(p.Executable, "process")
	if len(p.Command) > 0 {
		program = p.Command[0]
	}
	return fmt.Sprintf("%s %d", path.Base(program), p.pid)
}

func times(count int64) string {
	if count == 1 {
		return "once"
	}
	return fmt.Sprint(count, " times")
}
