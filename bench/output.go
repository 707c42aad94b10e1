package main

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// output times one task that writes much, until all of it is stored. A tenth as much shows whether memory stays flat.
func (b *bench) output() error {
	of := func(bytes int) contender {
		return contender{fmt.Sprint(bytes/1e6, " MB"), func() (figures, error) {
			return b.withServer(nil, func(s *site) (figures, error) { return s.probed(func() (figures, error) { return s.store(bytes) }) })
		}}
	}
	return b.compare("one task's output", nil, of(b.sized(2e9)), of(b.sized(2e8)))
}

func (s *site) store(bytes int) (figures, error) {
	guardian := s.command("agent")
	if err := guardian.Start(); err != nil {
		return nil, err
	}
	go func() { _ = guardian.Wait() }()
	errJoin := s.awaitNodes(1)
	agents, err := (&process.Process{Pid: int32(guardian.Process.Pid)}).Children()
	if err = cmp.Or(errJoin, err); err != nil || len(agents) != 1 {
		return nil, cmp.Or(err, fmt.Errorf("the guardian has %d children", len(agents)))
	}
	began := time.Now()
	_, errSubmit := s.muster("submit", "--", "dd", "if=/dev/zero", "bs=1M", "iflag=count_bytes", "status=none", fmt.Sprint("count=", bytes))
	_, errWait := s.muster("wait", "last")
	took := time.Since(began)
	peak, err := peakMB(int(agents[0].Pid))
	return figures{"MB/s": perSecond(bytes, took) / 1e6, "agent's peak MB": peak}, cmp.Or(errSubmit, errWait, err, s.checkOutput(bytes))
}

func (s *site) checkOutput(bytes int) error {
	logs := s.command("logs", "last")
	out, err := logs.StdoutPipe()
	if err = cmp.Or(err, logs.Start()); err != nil {
		return err
	}
	stored, err := io.Copy(io.Discard, out)
	if err = cmp.Or(err, logs.Wait()); err == nil && stored != int64(bytes) {
		err = fmt.Errorf("%d bytes are stored, not %d", stored, bytes)
	}
	return err
}
