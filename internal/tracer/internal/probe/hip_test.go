package probe

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"testing"
)

func TestTheRealHIPLibraryHasEveryRow(t *testing.T) {
	paths, _ := filepath.Glob("/usr/lib/*-linux-gnu/libamdhip64.so.5")
	if len(paths) == 0 {
		t.Fatal("libamdhip64 is not installed; run: apt-get install libamdhip64-5")
	}
	library, err := elf.Open(paths[0])
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = library.Close() }()
	symbols, _ := library.DynamicSymbols()
	exports := func(name string) bool {
		return slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == name && s.Section != elf.SHN_UNDEF })
	}
	for _, r := range hipRows {
		if !exports(r.symbols) {
			t.Errorf("it does not export %s", r.symbols)
		}
	}
	newerThanDebians := []string{"hipExtModuleLaunchKernel", "hipModuleLaunchCooperativeKernel", "hipLaunchKernelExC", "hipDrvLaunchKernelEx"}
	for _, r := range workRows {
		if r.library() == HIP && !exports(r.symbols) && !slices.Contains(newerThanDebians, r.symbols) {
			t.Errorf("it does not export %s", r.symbols)
		}
	}
	if !slices.ContainsFunc(workRows, func(r workRow) bool { return r.name == "hipExtModuleLaunchKernel" && exports(r.symbols) }) {
		t.Error("its hipExtModuleLaunchKernel has no row")
	}
}
