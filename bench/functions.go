package main

import (
	"cmp"
	"fmt"
	"runtime"
)

func (b *bench) callsOn(system string, calls int, spawning bool) contender {
	return contender{system, func() (figures, error) {
		t, err := b.runScript("on_python.py", map[string]any{"system": system, "calls": calls, "workers": runtime.NumCPU(), "spawning": spawning})
		return t.figures(calls), err
	}}
}

// functions times no-op calls from Python, beside Parsl and Dask.
func (b *bench) functions() error {
	bin, err := peerPrograms()
	if err = cmp.Or(err, runAll([]string{bin + "/pip", "install", "./python"})); err != nil {
		return err
	}
	calls := b.sized(10_000)
	return b.compare(fmt.Sprintf("%d no-op calls on %d workers", calls, runtime.NumCPU()), []string{rate},
		b.callsOn("muster submit", calls, false), b.callsOn("Parsl", calls, false),
		b.callsOn("Dask map", calls, false), b.callsOn("muster map", calls, false))
}
