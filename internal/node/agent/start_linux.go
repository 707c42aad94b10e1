package agent

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/host"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// Run is the agent proper, as Guard starts it. It returns when the agent has left.
func Run() error {
	signals := make(chan os.Signal, 16)
	// Asking for SIGPIPE keeps a closed log from killing the agent, and unlike ignoring it, tasks do not inherit that.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE, unix.SIGQUIT)
	proc.NotifyEnd(signals)
	signal.Notify(signals, outsideSignals...)
	lifeline := bufio.NewReader(os.NewFile(lifelineFD, "lifeline"))
	var config Config
	if err := gob.NewDecoder(lifeline).Decode(&config); err != nil {
		return fmt.Errorf("this command is started by `muster agent`, not by hand: %w", err)
	}
	hideInheritedFiles()
	a := newAgent(&config)
	checking, checked := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	orphaned := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		checked()
		close(orphaned)
	}()
	if a.fault = check(checking, config.NodeSettings.Check); a.fault != "" {
		a.log.Print(a.fault)
	}
	checked()
	a.scratch.note = os.NewFile(scratchNoteFD, "scratch")
	defer clearScratch(a.scratch.note)
	defer a.removals.Wait()
	options := proc.Options{NoCgroups: os.Getenv("MUSTER_NO_CGROUPS") != "", Warn: func(err error) { a.log.Print(err) }}
	return proc.Supervise(options, func(supervisor *proc.Supervisor) error {
		a.supervisor = supervisor
		a.inbox.wake = supervisor.Wake
		go func() {
			for received := range signals {
				a.inbox.post(func() { a.takeSignal(received.(unix.Signal)) })
			}
		}()
		go func() {
			<-orphaned
			a.inbox.post(func() { a.leave("the process that started its agent has ended", hastyGrace) })
		}()
		go a.keepConnected()
		return a.loop()
	})
}

// hideInheritedFiles keeps from tasks whatever the guardian or a batch system left open.
func hideInheritedFiles() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		var fd int
		if _, err := fmt.Sscan(entry.Name(), &fd); err == nil && fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
}

func newAgent(config *Config) *agent {
	hostname, _ := os.Hostname()
	a := &agent{
		config: config, outbox: newOutbox(), jobs: map[uint32]*jobContext{}, running: map[*attempt]bool{},
		site: taskenv.Site{Agent: taskenv.Parse(os.Environ()), Host: hostname}, aloneSince: time.Now(),
		transfers: make(chan struct{}, mostTransfers), umask: int(disk.Umask()),
	}
	if config.Setup != "" {
		file := os.NewFile(beforeSetupFD, "environment")
		before, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
		_ = file.Close()
		a.site.BeforeSetup = taskenv.Parse(strings.Split(string(before), "\x00"))
	}
	if config.InImage {
		a.site.BeforeSetup = taskenv.Variables{}
	}
	if config.Apart {
		a.site.Home = cmp.Or(os.Getenv("HOME"), config.Sandbox)
	}
	name, _, _ := strings.Cut(hostname, ".")
	enclosingJob, grant := taskenv.Enclosing()
	if enclosingJob == 0 {
		if part, has := systems.Here(context.Background()); has {
			name, grant, a.ends = cmp.Or(part.Name, name), part.Grant, part.Ends
			a.inAllocation = true
		}
	}
	if limit := config.NodeSettings.Time; limit > 0 && (a.ends.IsZero() || limit < time.Until(a.ends)) {
		a.ends = time.Now().Add(limit)
		a.endsByItself = true
	}
	if grant.By == "" {
		grant = config.NodeSettings.Grant
	}
	share := host.This().Share(grant, config.NodeSettings.Resources)
	if config.Apart {
		share.Limits = append(share.Limits, "it does not see the workspace, so tasks whose folder is missing run in a sandbox")
	}
	a.share = share
	a.gauges.gpus = share.GPUs
	a.queue = a.newQueue()
	a.offer = &pb.Offer{
		Name: text.Valid(cmp.Or(config.NodeSettings.Name, name)), Host: text.Valid(hostname),
		Resources: share.Resources.Proto(), Limits: share.Limits, Attributes: config.NodeSettings.Attributes,
	}
	a.log = log.New(os.Stderr, "muster agent "+a.offer.Name+": ", 0)
	return a
}
