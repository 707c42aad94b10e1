package main

import (
	"fmt"
	"runtime"
)

// functions times no-op calls from Python, beside Parsl and Dask.
func (b *bench) functions() error {
	if err := installPackage(); err != nil {
		return err
	}
	calls := b.scaled(10_000)
	var contenders []contender
	for _, system := range []string{"muster submit", "Parsl", "Dask map", "muster map"} {
		contenders = append(contenders, b.pythonCalls(callRequest{System: system, Calls: calls}))
	}
	title := fmt.Sprintf("%d no-op calls on %d workers", calls, runtime.NumCPU())
	return b.compare(title, []string{rate}, contenders...)
}

// besideRay times calls, a chain of them, calls on one large array, and an actor's calls.
func (b *bench) besideRay() error {
	if err := installPackage("ray==2.61.0", "numpy"); err != nil {
		return err
	}
	request := callRequest{Calls: b.scaled(10_000), Workers: runtime.NumCPU()}
	on := func(system string) contender {
		return contender{system, func() (figures, error) {
			request.System = system
			timing, err := b.runScript("on_ray.py", request)
			return timing.Figures, err
		}}
	}
	title := fmt.Sprintf("%d calls, and a tenth as many in a chain and on an array", request.Calls)
	ratios := []string{"calls/s", "chained calls/s", "actor calls/s", "array s", "array MB"}
	return b.compare(title, ratios, on("muster"), on("Ray"))
}

// installPackage puts muster's own beside the peers.
func installPackage(others ...string) error {
	bin, err := installPeers()
	if err != nil {
		return err
	}
	return runCommand(bin+"/pip", append([]string{"install", "./python"}, others...)...)
}

// A callRequest is the input of peers/on_python.py and peers/on_ray.py.
type callRequest struct {
	System  string `json:"system"`
	Calls   int    `json:"calls"`
	Workers int    `json:"workers"`
	// Spawning makes each call start a process.
	Spawning bool `json:"spawning"`
}

// pythonCalls makes the calls on one worker for each CPU.
func (b *bench) pythonCalls(request callRequest) contender {
	request.Workers = runtime.NumCPU()
	return contender{request.System, func() (figures, error) {
		timing, err := b.runScript("on_python.py", request)
		return timing.figures(request.Calls), err
	}}
}
