package main

import (
	"os"

	"golang.org/x/term"

	"github.com/llmtrace/llmtrace/internal/report/text"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func wantsColor(file *os.File) bool {
	return isTerminal(file) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func wantsLiveView() bool { return wantsColor(os.Stdout) && isTerminal(os.Stdin) }

func textOptions(file *os.File, verbose bool) text.Options {
	width, _, _ := term.GetSize(int(file.Fd()))
	return text.Options{Color: wantsColor(file), Width: max(width, 0), Verbose: verbose}
}
