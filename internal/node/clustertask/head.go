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
	// The head is asked about its workers this often before the cluster is ready, and after.
	startingInterval = 200 * time.Millisecond
	readyInterval    = time.Second
	// maxMisses is how often in a row a head that was joined may fail to answer.
	maxMisses = 3
)

// runHead runs the framework's head, and tells the server what that reports.
func (p *process) runHead() (err error) {
	p.pages, err = framework.PagesOf(p.kind, p.location.Secret)
	if err != nil {
		return err
	}
	if p.Join != nil {
		p.join()
		return nil
	}
	releasePort := p.preferPort(os.Getenv(PreferredPort))
	defer releasePort()
	command, notice, err := p.kind.Head(p.location)
	if err != nil {
		return err
	}
	if command.PagesSocket != "" {
		if err := p.serveSocket(command.PagesSocket); err != nil {
			return err
		}
	}
	applyEnv(command.Env)
	child := exec.Command(command.Words[0], command.Words[1:]...)
	child.Stdout = os.Stdout
	child.Stderr = os.Stderr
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

// awaitDriver follows a clean end of the head. It fails a driver that goes on, as that may wait for ever.
func (p *process) awaitDriver() error {
	// A driver may shut the cluster down as its last act.
	const driverTimeout = 5 * time.Second
	if len(p.Driver) == 0 {
		return nil
	}
	deadline := time.Now().Add(driverTimeout)
	for !p.stopped.Load() {
		if time.Now().After(deadline) {
			return errors.New("the head has exited, and the command has not")
		}
		time.Sleep(pollInterval)
	}
	return nil
}

// preferPort gives the head the port if that is free. As the head takes seconds to bind it, a name for the port is held
// until release is called.
func (p *process) preferPort(port string) (release func()) {
	if port == "" {
		return func() {}
	}
	claim, err := net.Listen("unix", "@muster-port-"+port)
	if err != nil {
		return func() {}
	}
	if isFree(net.JoinHostPort(p.location.Address, port)) {
		p.location.Port = port
	}
	return func() { _ = claim.Close() }
}

func isFree(address string) bool {
	probe, err := net.Listen("tcp", address)
	if err != nil {
		return false
	}
	return probe.Close() == nil
}

// join stands for a head that another cluster runs, for as long as that answers.
func (p *process) join() {
	others, _, _ := p.survey(p.Join)
	go p.watch(&pb.ClusterNotice{Address: p.Join.Address, Dashboard: p.Join.Dashboard}, others)
	misses := 0
	for misses < maxMisses {
		if cluster.Answers(p.Join.Address) {
			misses = 0
		} else {
			misses++
		}
		time.Sleep(readyInterval)
	}
	fmt.Fprintf(os.Stderr, "muster: the head at %s has gone\n", p.Join.Address)
}

// watch publishes the notice whenever it changes, and never returns. others is how many workers the head had before
// this cluster's.
func (p *process) watch(notice *pb.ClusterNotice, others int) {
	var published *pb.ClusterNotice
	for {
		if !proto.Equal(notice, published) {
			if err := p.publish(notice); err != nil {
				fmt.Fprintln(os.Stderr, "muster: cannot report on the cluster:", err)
			} else {
				published = proto.CloneOf(notice)
			}
		}
		if notice.Ready {
			time.Sleep(readyInterval)
		} else {
			time.Sleep(startingInterval)
		}
		p.update(notice, others)
	}
}

func (p *process) survey(head *pb.ClusterNotice) (workers int, leastMemoryMiB int64, err error) {
	location := p.location
	location.Head = head
	return p.kind.Survey(context.Background(), location, p.pages)
}

// update asks the head about its workers.
func (p *process) update(notice *pb.ClusterNotice, others int) {
	workers, memory, err := p.survey(notice)
	if err != nil {
		if p.Join != nil && notice.Dashboard == "" {
			// A head that muster did not start cannot be asked.
			notice.Up = true
			notice.Ready = true
		}
		return
	}
	notice.Up = true
	notice.Workers = uint32(max(0, workers-others))
	if notice.Workers >= p.MinWorkers {
		notice.Ready = true
	}
	if workers > 0 {
		notice.LeastMemoryMib = memory
	}
}

// publish gives the notice to the server, and once the cluster is ready, to the driver.
func (p *process) publish(notice *pb.ClusterNotice) error {
	if err := p.tell(p.location.Folder, notice); err != nil {
		return err
	}
	if !notice.Ready {
		return nil
	}
	data, _ := proto.Marshal(notice)
	return disk.Replace(filepath.Join(p.location.Folder, readyFile), bytes.NewReader(data), 0o600)
}
