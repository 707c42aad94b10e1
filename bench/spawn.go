package main

import (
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
	loop, err := b.compile("spawn")
	if err != nil {
		return err
	}
	bin, err := installPeers()
	if err != nil {
		return err
	}
	tasks := b.scaled(spawnedTasks)
	cpus := strconv.Itoa(runtime.NumCPU())
	title := fmt.Sprintf("%d runs of %s on %s CPUs", tasks, program, cpus)
	return b.compare(title, []string{rate},
		b.musterRun("muster", tasks, timeCommand),
		cLoop(loop, tasks),
		b.hyperQueueArray(b.scaled(spawnedTasks/5)),
		b.taskPerLine("xargs", b.scaled(spawnedTasks/10), "xargs", "-P", cpus, "-n1", program),
		b.taskPerLine("GNU parallel", b.scaled(spawnedTasks/50),
			bin+"/parallel", "--will-cite", "--ungroup", "-j", cpus, program),
		b.pythonCalls(callRequest{System: "Parsl", Calls: b.scaled(spawnedTasks / 20), Spawning: true}))
}

// musterRun times the whole `muster run` of an array, with its defaults. Its process is also the server.
func (b *bench) musterRun(name string, tasks int, run func(*exec.Cmd) (commandResult, error)) contender {
	return contender{name, func() (figures, error) {
		d := b.newDeployment()
		result, err := run(d.command("run", "--here", "--array", fmt.Sprint("1-", tasks), "--", program))
		if err != nil {
			return nil, err
		}
		if err := d.checkSuccesses(tasks); err != nil {
			return nil, err
		}
		return figures{rate: perSecond(tasks, result.took), serverCost: microsecondsEach(tasks, result.cpuSeconds)}, nil
	}}
}

// cLoop runs c/spawn.c, which has been compiled to path.
func cLoop(path string, tasks int) contender {
	return contender{"C loop", func() (figures, error) {
		result, err := timeCommand(exec.Command(path, strconv.Itoa(tasks), strconv.Itoa(runtime.NumCPU()), program))
		if err != nil {
			return nil, err
		}
		if result.out != strconv.Itoa(tasks) {
			return nil, fmt.Errorf("%s processes have succeeded, not %d", result.out, tasks)
		}
		return figures{rate: perSecond(tasks, result.took)}, nil
	}}
}

func (b *bench) hyperQueueArray(tasks int) contender {
	return contender{hyperQueueName(), func() (figures, error) {
		timing, err := b.runOnHyperQueue(runtime.NumCPU(), batch{Count: tasks, CPUs: 1, Command: []string{program}})
		return timing.figures(tasks), err
	}}
}

// taskPerLine runs a program that starts a task for each line of its input, and fails if one does.
func (b *bench) taskPerLine(name string, tasks int, words ...string) contender {
	return contender{name, func() (figures, error) {
		command := exec.Command(words[0], words[1:]...)
		command.Env = append(os.Environ(), "HOME="+b.scratch)
		command.Stdin = strings.NewReader(strings.Repeat("x\n", tasks))
		result, err := timeCommand(command)
		return figures{rate: perSecond(tasks, result.took)}, err
	}}
}

// cold times a first command, which makes its workspace, keys, server and agent.
func (b *bench) cold() error {
	bin, err := installPeers()
	if err != nil {
		return err
	}
	oneCommand := func(name string, words ...string) contender {
		return contender{name, func() (figures, error) {
			command := exec.Command(words[0], words[1:]...)
			command.Env = append(os.Environ(), "HOME="+b.scratch, "MUSTER_WORKSPACE=")
			result, err := timeCommand(command)
			return figures{elapsed: milliseconds(result.took)}, err
		}}
	}
	return b.compare("one task, from nothing", []string{elapsed},
		oneCommand("muster", b.binary, "run", "--", "true"),
		oneCommand("GNU parallel", bin+"/parallel", "--will-cite", "true", ":::", "1"))
}
