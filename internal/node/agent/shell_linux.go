package agent

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/runqueue"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/channel"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// A shell is a process of the user's in the surroundings of a task. It is no attempt: it is never reported, opens none
// of the task's files, and stages nothing out. It belongs to the loop.
type shell struct {
	agent   *agent
	order   *pb.ShellOrder
	streams *shellStreams
	// beside is the attempt whose room it shares. Otherwise it has its own booking, and perhaps a sandbox.
	beside  *attempt
	booking *runqueue.Booking
	sandbox *sandbox
	// model is an attempt that never runs, and gives the shell its folder, variables and image. It is nil while the
	// shell waits for room.
	model   *attempt
	process *proc.Process
	// endReason is why the agent has ended it.
	endReason string
}

// connectShell runs beside the loop for as long as the shell's connection lasts.
func (a *agent) connectShell(node uint32, order *pb.ShellOrder) {
	conn, err := dial(context.Background(), a.config, wire.ChannelProtocol)
	if err != nil {
		a.log.Warn("cannot connect a shell", "error", err)
		return
	}
	// A failure shows when the first frame is read.
	_ = wire.Send(conn, &pb.ChannelHello{Node: node, Shell: order.Name})
	s := &shell{agent: a, order: order, streams: newShellStreams(channel.NewShellLink(conn))}
	a.inbox.post(s.arrive)
	s.streams.receive(func(size *pb.Terminal) { a.inbox.post(func() { s.streams.resize(size) }) })
	a.inbox.post(func() { s.end("its client has gone") })
}

func (s *shell) arrive() {
	a, wanted := s.agent, s.order.Shell
	a.shells = append(a.shells, s)
	if a.leaving != "" {
		s.end("its node is leaving")
	}
	if !s.order.Beside || a.leaving != "" {
		return
	}
	for at := range a.running {
		isWanted := at.job.id == wanted.Job && at.task.Slot == wanted.Slot && at.member == wanted.Member
		isStarting := at.process != nil && at.process.IsStarting()
		if isWanted && at.recipe != nil && !isStarting {
			s.beside, s.model = at, new(*at)
			s.model.ownEnv, s.model.declared, s.model.removal = slices.Clone(at.ownEnv), nil, nil
			s.model.redirects = redirects{}
			s.start()
			return
		}
	}
	s.finish(&pb.ShellEnd{ExitCode: -1, Missed: true})
}

// bookShells reports whether all have their room. They go before queued tasks, as the server has counted on that.
func (a *agent) bookShells() bool {
	for _, s := range slices.Clone(a.shells) {
		if s.model != nil {
			continue
		}
		wanted := s.order.Shell
		booking, fits := a.queue.Book(resource.From(s.order.Needs), spec.Templates(wanted.Template)[wanted.Role].Pin)
		if !fits {
			return false
		}
		s.booking = &booking
		// The server must hear which GPUs are free.
		a.pending.sendNow()
		if err := s.prepare(); err != nil {
			s.failToStart(err)
		}
	}
	return true
}

// prepare goes on to start a shell that has room of its own, once its task's inputs are there.
func (s *shell) prepare() error {
	a, wanted := s.agent, s.order.Shell
	recipes, err := spec.CommandTemplates(wanted.Template, wanted.Items)
	if err != nil {
		return err
	}
	job := &pb.JobContext{Job: wanted.Job, Directory: wanted.Directory, Umask: wanted.Umask}
	at := &attempt{
		agent: a,
		job:   a.jobContextWith(job, a.site.Base(text.Strings(wanted.Environment))),
		task: runqueue.Task{
			Slot: wanted.Slot, Attempt: wanted.Attempt, Index: wanted.Index, Row: spec.Row(wanted.Items, 0),
			Alternative: s.order.Alternative,
		},
		template: spec.Templates(wanted.Template)[wanted.Role],
		recipe:   recipes[wanted.Role],
		booking:  *s.booking,
		// The server may be a temporary one, in a workspace of its own.
		ownEnv: []string{workspace.Variable + "=" + string(wanted.Workspace)},
	}
	s.model = at
	if whole := wanted.Template.Gang; whole != nil {
		at.placeholders = gang.UnplacedValues(whole, int(wanted.Role), int(wanted.Rank))
		at.ownEnv = append(at.ownEnv,
			taskenv.Role+"="+whole.Roles[wanted.Role].Name,
			taskenv.Rank+"="+strconv.Itoa(int(wanted.Rank)),
			taskenv.Size+"="+strconv.Itoa(gang.ShapeOf(whole).Size()),
		)
	}
	if !at.job.needsSandbox(wanted.Template) {
		s.start()
		return nil
	}
	return s.stageIn()
}

func (s *shell) stageIn() error {
	at, wanted := s.model, s.order.Shell
	box, err := s.agent.newSandbox(wanted.Job, at.task, wanted.Template, wanted.Items)
	if err != nil {
		return err
	}
	s.sandbox, at.sandbox = box, box
	box.stager.shell = s.order.Name
	box.stager.members = []*pb.StagedFile{{Role: wanted.Role, Rank: wanted.Rank}}
	box.transfer(box.stager.stageIn, func(err error) {
		switch {
		case s.endReason != "":
			s.finish(&pb.ShellEnd{ExitCode: -1, Reason: s.endReason})
		case err != nil:
			s.failToStart(fmt.Errorf("cannot stage in %w", err))
		default:
			s.start()
		}
	})
	return nil
}

func (s *shell) start() {
	plan, err := s.plan()
	if err != nil {
		s.failToStart(err)
		return
	}
	closeTheirs, err := s.streams.open(plan.process, s.order.Shell.Terminal)
	if err != nil {
		s.failToStart(err)
		return
	}
	defer closeTheirs()
	s.process, err = plan.start()
	if err != nil {
		s.failToStart(err)
		return
	}
	s.streams.pass(s.greeting())
}

// plan puts the shell's command in the place of the task's.
func (s *shell) plan() (launchPlan, error) {
	at, wanted := s.model, s.order.Shell
	if kind := wanted.Terminal.GetKind(); len(kind) > 0 {
		at.ownEnv = append(at.ownEnv, "TERM="+string(kind))
	}
	words := text.Strings(wanted.Command)
	if len(words) == 0 && wanted.Terminal != nil {
		at.ownEnv = append(at.ownEnv, "PS1=[muster "+wanted.Title+"] $ ")
	}
	plan, err := at.plan()
	if err != nil {
		return plan, err
	}
	if len(words) == 0 {
		words = defaultShell(plan)
	}
	plan.shell, plan.noRedirects = s, true
	plan.command.Script, plan.program.name = "", words[0]
	process := plan.process
	process.Args, process.Extra, process.TimeLimit, process.IdleTime = words, nil, 0, 0
	process.Grace = shortGrace
	return plan, nil
}

// defaultShell reads no ~/.bashrc, which the task did not either.
func defaultShell(plan launchPlan) []string {
	if plan.attempt.template.Container != nil {
		return []string{"/bin/sh", "-c", "command -v bash >/dev/null && exec bash --norc; exec /bin/sh"}
	}
	plan.program.name = "bash"
	if _, err := plan.attempt.job.programs.find(plan.program); err == nil {
		return []string{"bash", "--norc"}
	}
	if isFile("/bin/bash") {
		return []string{"/bin/bash", "--norc"}
	}
	return []string{"/bin/sh"}
}

// greeting is "" where the user may be a script.
func (s *shell) greeting() string {
	wanted := s.order.Shell
	if len(wanted.Command) > 0 || wanted.Terminal == nil {
		return ""
	}
	if s.beside != nil {
		return fmt.Sprintf("on %s, beside task %s; the shell ends when that does", s.agent.name, wanted.Title)
	}
	greeting := fmt.Sprintf("on %s, with %s; `muster show %s` has the command", s.agent.name, s.booking.Need, wanted.Title)
	if s.sandbox != nil {
		greeting += "\nthis is a new sandbox, and nothing in it is kept"
	}
	return greeting
}

func (s *shell) failToStart(err error) {
	reason := fmt.Sprintf("cannot start on %s: %v", s.agent.name, err)
	s.finish(&pb.ShellEnd{ExitCode: startCode(err), Reason: reason})
}

// end does nothing to a shell that has finished, or is ending.
func (s *shell) end(reason string) {
	if s.endReason != "" || !slices.Contains(s.agent.shells, s) {
		return
	}
	s.endReason = reason
	switch {
	case s.process != nil:
		s.streams.hangUp()
		s.agent.supervisor.End(s.process, shortGrace)
	case s.sandbox.busy():
		s.sandbox.interrupt()
	default:
		s.finish(&pb.ShellEnd{ExitCode: -1, Reason: reason})
	}
}

// endShells ends those beside an attempt, or with nil all.
func (a *agent) endShells(beside *attempt, reason string) {
	for _, s := range slices.Clone(a.shells) {
		if beside == nil || s.beside == beside {
			s.end(reason)
		}
	}
}

// Output implements proc.Observer. A shell's output does not pass through the supervisor.
func (s *shell) Output(int, []byte) {}

// Lingering implements proc.Observer.
func (s *shell) Lingering([]string) {}

// Ended implements proc.Observer.
func (s *shell) Ended(exit proc.Exit) {
	if exit.Started.IsZero() && exit.Err != nil {
		s.failToStart(exit.Err)
		return
	}
	end := &pb.ShellEnd{ExitCode: int32(exit.Code)}
	switch {
	case exit.Err != nil:
		end.ExitCode, end.Reason = -1, exit.Err.Error()
	case exit.Cause == proc.ByMemoryLimit:
		end.Reason = "out of memory: limit " + units.FormatSize(s.model.booking.Need.MemoryMiB)
	case exit.Cause == proc.ByNodeMemory:
		end.Reason = "out of memory: the node's tasks have used all of it"
	case exit.Cause == proc.ByCaller:
		end.ExitCode, end.Reason = -1, "the shell has ended, as "+s.endReason
	}
	// Nothing is left to end while its container is removed.
	s.endReason = "it has exited"
	s.model.removeContainer(exit, func() { s.finish(end) })
}

// finish is the last step of every shell.
func (s *shell) finish(end *pb.ShellEnd) {
	a := s.agent
	a.shells = slices.DeleteFunc(a.shells, func(other *shell) bool { return other == s })
	if s.booking != nil {
		a.queue.Release(*s.booking)
		a.pending.sendNow()
	}
	s.sandbox.remove()
	end.Reason = text.Valid(end.Reason)
	s.streams.finish(end)
}
