package clustertask

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	startingPause = 200 * time.Millisecond
	readyPause    = time.Second
	// mostMisses is how often in a row a head that was joined may fail to answer.
	mostMisses = 3
)

// head runs the framework's, and tells the server what that reports.
func (p *process) head() (err error) {
	p.pages, err = framework.PagesOf(p.kind, p.location.Secret)
	if err != nil {
		return err
	}
	if p.Join != nil {
		p.join()
		return nil
	}
	defer p.preferPort(os.Getenv(PreferredPort))()
	command, notice, err := p.kind.Head(p.location)
	if err == nil && command.PagesSocket != "" {
		err = p.serveSocket(command.PagesSocket)
	}
	if err != nil {
		return err
	}
	applyEnv(command.Env)
	child := exec.Command(command.Words[0], command.Words[1:]...)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	if err := child.Start(); err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	go func() {
		<-signals
		p.stopped.Store(true)
		_ = child.Process.Signal(syscall.SIGTERM)
	}()
	go p.watch(notice, 0)
	return child.Wait()
}

// afterHead makes even a clean end of the head fail a driver that goes on, as it may wait for ever.
func (p *process) afterHead(ending error) error {
	// A driver may shut the cluster down as its last act.
	const driverTime = 5 * time.Second
	if ending != nil || len(p.Driver) == 0 {
		return ending
	}
	for began := time.Now(); time.Since(began) < driverTime && !p.stopped.Load(); {
		time.Sleep(lookPause)
	}
	if p.stopped.Load() {
		return nil
	}
	return errors.New("the head has exited, and the command has not")
}

// preferPort holds a name for the port until release is called, as the head takes seconds to bind it.
func (p *process) preferPort(port string) (release func()) {
	claim, err := net.Listen("unix", "@muster-port-"+port)
	if err != nil {
		return func() {}
	}
	if probe, err := net.Listen("tcp", net.JoinHostPort(p.location.Address, port)); err == nil && probe.Close() == nil && port != "" {
		p.location.Port = port
	}
	return func() { _ = claim.Close() }
}

// join stands for a head that another cluster runs, for as long as that answers.
func (p *process) join() {
	others, _, _ := p.kind.Survey(context.Background(), p.pages, p.Join.Dashboard)
	go p.watch(&pb.ClusterNotice{Address: p.Join.Address, Dashboard: p.Join.Dashboard}, others)
	for misses := 0; misses < mostMisses; time.Sleep(readyPause) {
		if misses++; cluster.Answers(p.Join.Address) {
			misses = 0
		}
	}
	fmt.Fprintf(os.Stderr, "muster: the head at %s has gone\n", p.Join.Address)
}

// watch never returns. others is how many workers the head had before this cluster's.
func (p *process) watch(notice *pb.ClusterNotice, others int) {
	var told *pb.ClusterNotice
	for {
		if !proto.Equal(notice, told) && p.publish(notice) == nil {
			told = proto.CloneOf(notice)
		}
		if notice.Ready {
			time.Sleep(readyPause)
		} else {
			time.Sleep(startingPause)
		}
		if workers, memory, err := p.kind.Survey(context.Background(), p.pages, notice.Dashboard); err == nil {
			notice.Up, notice.Workers = true, uint32(max(0, workers-others))
			notice.Ready = notice.Ready || notice.Workers >= p.MinWorkers
			if workers > 0 {
				notice.LeastMemoryMib = memory
			}
		} else if notice.Dashboard == "" {
			// A head that muster did not start cannot be asked.
			notice.Up, notice.Ready = true, true
		}
	}
}

func (p *process) publish(notice *pb.ClusterNotice) error {
	err := p.tell(notice)
	if file := filepath.Join(p.location.Folder, readyFile); err == nil && notice.Ready {
		data, _ := proto.Marshal(notice)
		err = disk.Replace(file, bytes.NewReader(data), 0o600)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "muster: cannot report on the cluster:", err)
	}
	return err
}
