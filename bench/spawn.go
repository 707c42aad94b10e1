package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
)

const spawnedTasks = 50_000

// spawn times many small tasks. The slower peers get fewer, as their rates do not depend on the number.
func (b *bench) spawn() error {
	tasks, cpus := b.sized(spawnedTasks), strconv.Itoa(runtime.NumCPU())
	loop, err := b.compile("spawn")
	bin, errPeers := peerPrograms()
	if err = cmp.Or(err, errPeers); err != nil {
		return err
	}
	return b.compare(fmt.Sprintf("%d runs of %s on %s CPUs", tasks, program, cpus), []string{rate},
		contender{"muster", func() (figures, error) { return b.runArray(tasks, timed) }},
		contender{"C loop", func() (figures, error) {
			f, err := timed(exec.Command(loop, strconv.Itoa(tasks), cpus, program))
			if err == nil && f.out != strconv.Itoa(tasks) {
				err = fmt.Errorf("%s processes have succeeded, not %d", f.out, tasks)
			}
			return figures{rate: perSecond(tasks, f.took)}, err
		}},
		contender{hyperQueueName(), func() (figures, error) {
			t, err := b.onHyperQueue(runtime.NumCPU(), batch{b.sized(spawnedTasks / 5), 1, []string{program}})
			return t.figures(b.sized(spawnedTasks / 5)), err
		}},
		b.fedLines("xargs", b.sized(spawnedTasks/10), "xargs", "-P", cpus, "-n1", program),
		b.fedLines("GNU parallel", b.sized(spawnedTasks/50), bin+"/parallel", "--will-cite", "--ungroup", "-j", cpus, program),
		b.callsOn("Parsl", b.sized(spawnedTasks/20), true))
}

// fedLines is a program that starts a task for each line of its input, and fails if one does.
func (b *bench) fedLines(name string, tasks int, words ...string) contender {
	return contender{name, func() (figures, error) {
		command := exec.Command(words[0], words[1:]...)
		command.Env, command.Stdin = append(os.Environ(), "HOME="+b.scratch), strings.NewReader(strings.Repeat("x\n", tasks))
		f, err := timed(command)
		return figures{rate: perSecond(tasks, f.took)}, err
	}}
}

// runArray times the whole command, with its defaults. Its process is also the server.
func (b *bench) runArray(tasks int, run func(*exec.Cmd) (finish, error)) (figures, error) {
	s := b.newSite()
	f, err := run(s.command("run", "--here", "--array", fmt.Sprint("1-", tasks), "--", program))
	return figures{rate: perSecond(tasks, f.took), serverCost: microsecondsEach(tasks, f.cpuSeconds)}, cmp.Or(err, s.checkSuccesses(tasks))
}

// cold times a first command, which makes its workspace, keys, server and agent.
func (b *bench) cold() error {
	bin, err := peerPrograms()
	if err != nil {
		return err
	}
	once := func(name string, words ...string) contender {
		return contender{name, func() (figures, error) {
			command := exec.Command(words[0], words[1:]...)
			command.Env = append(os.Environ(), "HOME="+b.scratch, "MUSTER_WORKSPACE=")
			f, err := timed(command)
			return figures{elapsed: milliseconds(f.took)}, err
		}}
	}
	return b.compare("one task, from nothing", []string{elapsed},
		once("muster", b.muster, "run", "--", "true"), once("GNU parallel", bin+"/parallel", "--will-cite", "true", ":::", "1"))
}
