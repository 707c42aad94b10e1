package agent

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"io"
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
	// Asking for SIGPIPE keeps a closed log from killing the agent, and unlike ignoring it, tasks do not inherit that.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE, unix.SIGQUIT)
	signals := make(chan os.Signal, 16)
	proc.NotifyEnd(signals)
	signal.Notify(signals, outsideSignals...)

	lifeline := bufio.NewReader(os.NewFile(lifelineFD, "lifeline"))
	var config Config
	if err := gob.NewDecoder(lifeline).Decode(&config); err != nil {
		return fmt.Errorf("this command is started by `muster agent`, not by hand: %w", err)
	}
	// guarded ends when the guardian does.
	guarded, orphan := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		orphan()
	}()
	disk.HideInherited()
	defer config.removeCopy()

	a := newAgent(&config)
	a.surveyNode()
	a.checkNode(guarded)
	a.scratch.note = os.NewFile(scratchNoteFD, "scratch")
	defer clearScratch(a.scratch.note)
	defer a.sandboxRemovals.Wait()
	options := proc.Options{NoCgroups: os.Getenv("MUSTER_NO_CGROUPS") != "", Log: a.log}
	return proc.Supervise(options, func(supervisor *proc.Supervisor) error {
		a.supervisor = supervisor
		a.inbox.wake = supervisor.Wake
		go func() {
			for received := range signals {
				a.inbox.post(func() { a.handleSignal(received.(unix.Signal)) })
			}
		}()
		context.AfterFunc(guarded, func() {
			a.inbox.post(func() { a.leave("the process that started its agent has ended", shortGrace) })
		})
		go a.keepConnected()
		return supervisor.Loop(a.loop)
	})
}

// newAgent returns one that does not yet know its node.
func newAgent(config *Config) *agent {
	return &agent{
		config:        config,
		umask:         int(disk.Umask()),
		topology:      topology{root: os.DirFS("/"), maxWait: maxLocationWait},
		outbox:        newOutbox(),
		noServerSince: time.Now(),
		jobs:          map[uint32]*jobContext{},
		running:       map[*attempt]bool{},
		transferSlots: make(chan struct{}, maxTransfers),
	}
}

// surveyNode finds the node's name, what it has to offer, and for how long.
func (a *agent) surveyNode() {
	settings := a.config.NodeSettings
	hostname, _ := os.Hostname()
	a.site = newSite(a.config, hostname)

	name, _, _ := strings.Cut(hostname, ".")
	// An agent inside a task has that task's resources, and not the batch job's.
	enclosingJob, grant := taskenv.Enclosing()
	if enclosingJob == 0 {
		if allocated, found := systems.Here(context.Background()); found {
			name = cmp.Or(allocated.Name, name)
			grant = allocated.Grant
			a.endsAt = allocated.Ends
			a.inAllocation = true
		}
	}
	if grant.By == "" {
		grant = settings.Grant
	}
	endsSooner := a.endsAt.IsZero() || settings.Time < time.Until(a.endsAt)
	if settings.Time > 0 && endsSooner {
		a.endsAt = time.Now().Add(settings.Time)
		a.endsByItself = true
	}

	a.share = host.This().Share(grant, settings.Resources)
	if a.config.Apart {
		const note = "it does not see the workspace, so tasks whose folder is missing run in a sandbox"
		a.share.Limits = append(a.share.Limits, note)
	}
	a.queue = a.newQueue()
	a.offer = &pb.Offer{
		Name:       text.Valid(cmp.Or(settings.Name, name)),
		Host:       text.Valid(hostname),
		Resources:  a.share.Resources.Proto(),
		Limits:     a.share.Limits,
		Attributes: settings.Attributes,
	}
	a.log = newLogger(os.Stderr, a.offer.Name)
}

func newSite(config *Config, hostname string) taskenv.Site {
	site := taskenv.Site{Agent: taskenv.Parse(os.Environ()), Host: hostname}
	if config.Setup != "" {
		file := os.NewFile(beforeSetupFD, "environment")
		before, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
		_ = file.Close()
		site.BeforeSetup = taskenv.Parse(strings.Split(string(before), "\x00"))
	}
	if config.InImage {
		// All of the image's variables count as set up.
		site.BeforeSetup = taskenv.Variables{}
	}
	if config.Apart {
		site.Home = cmp.Or(os.Getenv("HOME"), config.Sandbox)
	}
	return site
}
