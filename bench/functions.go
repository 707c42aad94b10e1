package main

import (
	"fmt"
	"runtime"
)

// functions times no-op calls from Python, beside Parsl and Dask.
func (b *bench) functions() error {
	bin, err := installPeers()
	if err != nil {
		return err
	}
	if err := runCommand(bin+"/pip", "install", "./python"); err != nil {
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

// A callRequest is the input of peers/on_python.py.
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
