package main

import (
	"fmt"
	"io"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// output times one task that writes much, until all of it is stored. A tenth as much shows whether memory stays flat.
func (b *bench) output() error {
	ofSize := func(bytes int) contender {
		return b.onNewServer(fmt.Sprint(bytes/1e6, " MB"), func(d *deployment) (figures, error) {
			return d.whileProbing(func() (figures, error) { return d.storeOutput(bytes) })
		})
	}
	return b.compare("one task's output", nil, ofSize(b.scaled(2e9)), ofSize(b.scaled(2e8)))
}

func (d *deployment) storeOutput(bytes int) (figures, error) {
	agent, err := d.startAgent()
	if err != nil {
		return nil, err
	}
	began := time.Now()
	count := fmt.Sprint("count=", bytes)
	_, err = d.muster("submit", "--", "dd", "if=/dev/zero", "bs=1M", "iflag=count_bytes", "status=none", count)
	if err != nil {
		return nil, err
	}
	if _, err := d.muster("wait", "last"); err != nil {
		return nil, err
	}
	took := time.Since(began)
	peak, err := peakMB(agent)
	if err != nil {
		return nil, err
	}
	return figures{"MB/s": perSecond(bytes, took) / 1e6, "agent's peak MB": peak}, d.checkOutput(bytes)
}

// startAgent returns the process that runs the tasks, which is the child of `muster agent`.
func (d *deployment) startAgent() (pid int, err error) {
	guardian := d.command("agent")
	if err := guardian.Start(); err != nil {
		return 0, err
	}
	go func() { _ = guardian.Wait() }()
	if err := d.awaitNodes(1); err != nil {
		return 0, err
	}
	parent := &process.Process{Pid: int32(guardian.Process.Pid)}
	children, err := parent.Children()
	if err != nil {
		return 0, err
	}
	if len(children) != 1 {
		return 0, fmt.Errorf("the guardian has %d children", len(children))
	}
	return int(children[0].Pid), nil
}

func (d *deployment) checkOutput(bytes int) error {
	logs := d.command("logs", "last")
	out, err := logs.StdoutPipe()
	if err != nil {
		return err
	}
	if err := logs.Start(); err != nil {
		return err
	}
	stored, err := io.Copy(io.Discard, out)
	if err != nil {
		return err
	}
	if err := logs.Wait(); err != nil {
		return err
	}
	if stored != int64(bytes) {
		return fmt.Errorf("%d bytes are stored, not %d", stored, bytes)
	}
	return nil
}
