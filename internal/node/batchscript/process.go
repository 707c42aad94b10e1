package batchscript

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	batchStep = "batch"
	// excerptBytes is how much of the end of a failed script's file is repeated for `muster why`.
	excerptBytes = 1500
	// forever stands for no time limit.
	forever = 100 * 365 * 24 * time.Hour
)

var loginShell = lazy.Regexp(`[/ ](ba|da|k|z)?sh[ \t]+(-\w*l\w*|--login)$`)

// A process is muster as the parent of a script.
type process struct {
	script    *pb.Script
	variables taskenv.Variables
	folder    Folder
	job       *Job
	began     time.Time
	agent     net.Conn
	// terms has the SIGTERM that all the task's processes get at its end.
	terms chan os.Signal
}

// Main is spec.ScriptProgram. It returns the exit code.
func Main(words []string) int {
	p := &process{began: time.Now(), variables: taskenv.Parse(os.Environ()), terms: make(chan os.Signal, 1)}
	signal.Notify(p.terms, syscall.SIGTERM)
	code, err := p.run(spec.ScriptWords(words))
	if err != nil {
		fmt.Fprintln(os.Stderr, "muster:", err)
	}
	return code
}

func (p *process) run(words []string) (code int, err error) {
	var content []byte
	if p.script, content, err = spec.ReadScript(p.variables); err != nil {
		return 1, err
	}
	first, err := p.meetAgent()
	if err != nil {
		return 1, fmt.Errorf("only an agent starts %s: %w", spec.ScriptProgram, err)
	}
	if p.folder, err = NewFolder(p.variables[taskenv.Scratch], p.variables[workspace.Variable]); err != nil {
		return 1, err
	}
	if first.Here > 0 {
		if err := p.serveSteps(first); err != nil {
			return 1, err
		}
		return 0, nil
	}
	if err := p.describeJob(first); err != nil {
		return 1, err
	}
	command, err := p.command(content, words[1:])
	if err != nil {
		return 1, err
	}
	errorFile, err := p.openFiles(command)
	if err != nil {
		return 1, err
	}
	return p.runScript(command, errorFile)
}

func (p *process) meetAgent() (_ *pb.ScriptNotice, err error) {
	inherited := os.NewFile(3, "notices")
	p.agent, err = net.FileConn(inherited)
	_ = inherited.Close()
	if err != nil {
		return nil, err
	}
	first := &pb.ScriptNotice{}
	return first, wire.Receive(p.agent, first, forever)
}

func (p *process) describeJob(first *pb.ScriptNotice) error {
	s := p.script
	p.job = &Job{
		ID: s.Id, ArrayID: s.Id, Index: NoIndex, Name: s.Name, Append: s.Append, Key: first.Key,
		Ranks: int(s.Ranks), CPUsPerRank: int(s.CpusPerRank), GPUsPerRank: int(s.GpusPerRank), CPUs: int(s.Cpus),
		Nodes: []Node{ownNode(p.variables)},
	}
	if s.IsArray {
		p.job.ID += 1 + first.Slot
		p.job.Index, _ = strconv.ParseInt(p.variables[taskenv.Index], 10, 64)
	}
	if len(first.Addresses) > 0 {
		if err := p.job.meetNodes(first.Addresses); err != nil {
			return err
		}
	}
	return p.folder.setJob(p.job)
}

// command names the interpreter itself, as the node's temporary folder may allow no programs.
func (p *process) command(content []byte, arguments []string) (*exec.Cmd, error) {
	path := filepath.Join(p.variables[taskenv.Scratch], "slurm_script")
	if err := os.WriteFile(path, content, 0o700); err != nil {
		return nil, err
	}
	line, _, _ := strings.Cut(strings.TrimPrefix(string(content), "#!"), "\n")
	line = strings.TrimSpace(line)
	words := []string{line}
	// As for the kernel, all that follows the interpreter is one argument.
	if i := strings.IndexAny(line, " \t"); i >= 0 {
		words = []string{line[:i], strings.TrimSpace(line[i:])}
	}
	// A profile may set PATH anew, and BASH_ENV too, as Lmod's does. So the look-alikes go back in front after it.
	if loginShell().MatchString(line) {
		words = append(words, "-c", fmt.Sprintf(`PATH=%s:$PATH; . "$0"`, text.ShellJoin(string(p.folder))))
	}
	return &exec.Cmd{
		Path: words[0], Args: slices.Concat(words, []string{path}, arguments), Env: p.scriptVariables().List(),
		Stdout: os.Stdout, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}, nil
}

func (p *process) scriptVariables() taskenv.Variables {
	j, v := p.job, maps.Clone(p.variables)
	maps.DeleteFunc(v, isScriptVariable)
	v.ForScript(j.CPUs / spread(j.Ranks, len(j.Nodes))[0])
	v["PATH"] = p.folder.FirstOn(v["PATH"])
	v["PWD"] = string(p.script.Folder)
	maps.Copy(v, taskenv.Parse(text.Strings(p.script.Variables)))
	set(v, j.ID, "SLURM_JOB_ID", "SLURM_JOBID")
	set(v, len(j.Nodes), "SLURM_JOB_NUM_NODES", "SLURM_NNODES")
	set(v, j.nodeList(upTo(len(j.Nodes))), "SLURM_JOB_NODELIST", "SLURM_NODELIST")
	set(v, formatCounts(slices.Repeat([]int{j.CPUs}, len(j.Nodes))), "SLURM_JOB_CPUS_PER_NODE")
	set(v, formatCounts(spread(j.Ranks, len(j.Nodes))), "SLURM_TASKS_PER_NODE")
	set(v, j.CPUs, "SLURM_CPUS_ON_NODE")
	set(v, j.Nodes[0].Name, "SLURMD_NODENAME")
	set(v, 0, "SLURM_NODEID", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS")
	set(v, batch.UserName(), "SLURM_JOB_USER")
	set(v, os.Getuid(), "SLURM_JOB_UID")
	set(v, os.Getgid(), "SLURM_JOB_GID")
	set(v, p.began.Unix(), "SLURM_JOB_START_TIME")
	if limit := time.Duration(p.script.TimeLimit); limit > 0 {
		set(v, p.began.Add(limit).Unix(), "SLURM_JOB_END_TIME")
	}
	if gpus := j.Nodes[0].GPUs; len(gpus) > 0 {
		set(v, len(gpus), "SLURM_GPUS_ON_NODE")
		set(v, strings.Join(gpus, ","), "SLURM_JOB_GPUS")
	}
	if p.script.IsArray {
		set(v, j.ArrayID, "SLURM_ARRAY_JOB_ID")
		set(v, j.Index, "SLURM_ARRAY_TASK_ID")
	}
	if attempt, _ := strconv.Atoi(v[taskenv.Attempt]); attempt > 1 {
		set(v, attempt-1, "SLURM_RESTART_COUNT")
	}
	return v
}

func isScriptVariable(name, _ string) bool { return strings.HasPrefix(name, spec.ScriptVariable) }

func set(variables taskenv.Variables, value any, names ...string) {
	for _, name := range names {
		variables[name] = fmt.Sprint(value)
	}
}

// openFiles also goes to the job's folder. It returns the file of standard error, if there is one.
func (p *process) openFiles(command *exec.Cmd) (errorFile *os.File, _ error) {
	s := p.script
	enter := func() error { return os.Chdir(string(s.Folder)) }
	if err := disk.Retry(disk.Patiently, enter); err != nil {
		return nil, fmt.Errorf("this node does not have the job's folder: %w", err)
	}
	at := Place{Step: batchStep, Host: p.job.Nodes[0].Name}
	files := outputFiles{isAppending: s.Append}
	for i, pattern := range [][]byte{s.Output, s.Error} {
		if len(pattern) == 0 {
			continue
		}
		file, err := files.open(p.job.FileName(string(pattern), at))
		if err != nil {
			return nil, err
		}
		errorFile, command.Stderr = file, file
		if i == 0 {
			command.Stdout = file
		}
	}
	if len(s.Input) > 0 {
		file, err := os.Open(p.job.FileName(string(s.Input), at))
		if err != nil {
			return nil, fmt.Errorf("cannot read --input: %w", err)
		}
		command.Stdin = file
	}
	return errorFile, nil
}

func (p *process) runScript(command *exec.Cmd, errorFile *os.File) (code int, _ error) {
	if err := command.Start(); err != nil {
		err = fmt.Errorf("cannot start the script's interpreter: %w", err)
		if errorFile != nil {
			_, _ = fmt.Fprintln(errorFile, "muster:", err)
		}
		return 127, err
	}
	p.attend(command)
	status := command.ProcessState.Sys().(syscall.WaitStatus)
	code = proc.ExitCode(command.ProcessState)
	// A network file system reports a failed write only now.
	if err := closeOwn(command.Stdout, command.Stderr); err != nil {
		return max(1, code), fmt.Errorf("cannot write the job's output: %w", err)
	}
	if code != 0 && errorFile != nil {
		repeatEnd(errorFile.Name())
	}
	if status.Signaled() {
		// Go would keep most signals from ending this process.
		suicide := fmt.Sprintf("ulimit -c 0; kill -%d $$", status.Signal())
		_ = syscall.Exec("/bin/sh", []string{"sh", "-c", suicide}, nil)
	}
	return code, nil
}

func closeOwn(writers ...io.Writer) (err error) {
	for _, writer := range slices.Compact(writers) {
		if writer != os.Stdout && writer != os.Stderr {
			err = errors.Join(err, writer.(*os.File).Close())
		}
	}
	return err
}

func repeatEnd(path string) {
	if spec.IsDevice(path) {
		return
	}
	end, _ := disk.Tail(path, excerptBytes)
	for _, line := range text.LastLines(string(end), 8) {
		fmt.Fprintln(os.Stderr, line)
	}
	whole, _ := filepath.Abs(path)
	fmt.Fprintln(os.Stderr, "muster: the rest is in", cmp.Or(whole, path))
}
