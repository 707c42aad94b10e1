package spec

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

const maxTransfers = 10_000

// ParseTransfer reads SRC or SRC:DST. A colon in a path is written \:.
func ParseTransfer(s string) (*pb.Transfer, error) {
	const hidden = "\x00"
	if err := CheckValue([]byte(s)); err != nil {
		return nil, err
	}
	source, target, two := strings.Cut(strings.ReplaceAll(s, `\:`, hidden), ":")
	if source == "" || two && target == "" || strings.Contains(target, ":") {
		return nil, fmt.Errorf(`%q must be written SRC or SRC:DST, with \: for a colon in a path`, s)
	}
	return &pb.Transfer{Source: []byte(strings.ReplaceAll(source, hidden, ":")), Target: []byte(strings.ReplaceAll(target, hidden, ":"))}, nil
}

// FormatTransfer undoes ParseTransfer.
func FormatTransfer(t *pb.Transfer) string {
	source := strings.ReplaceAll(string(t.Source), ":", `\:`)
	if len(t.Target) == 0 {
		return source
	}
	return source + ":" + strings.ReplaceAll(string(t.Target), ":", `\:`)
}

// CarriesAll reports whether all that a task makes in a sandbox is carried back, as it names no outputs.
func CarriesAll(task *pb.Template) bool { return len(task.StageOut) == 0 }

// Stages reports whether the task runs in a sandbox.
func Stages(task *pb.Template) bool { return len(task.StageIn)+len(task.StageOut) > 0 }

// Staged is what staging needs to know of an attempt.
type Staged struct {
	Template *pb.Template
	// Of Items only the columns matter.
	Items  *pb.Items
	Values placeholder.Values
}

// Passage is a transfer with an attempt's values filled in.
type Passage struct {
	// Inside is relative to the sandbox, and Outside to the job's folder unless it is absolute.
	Inside, Outside string
}

func (s Staged) transfers(out bool) []*pb.Transfer {
	if out {
		return s.Template.StageOut
	}
	return s.Template.StageIn
}

// Passage fills in one transfer. It refuses a path that leads out of the sandbox.
func (s Staged) Passage(out bool, file *pb.StagedFile) (Passage, error) {
	task, list := s.Template, s.transfers(out)
	if int(file.Number) >= len(list) || int(file.Role) >= len(Templates(task)) || int(file.Rank) >= max(1, Ranks(task, int(file.Role))) {
		return Passage{}, errors.New("the task has no such file to stage")
	}
	var err error
	names := namesOf(task, s.Items)
	s.Values.Gang = gang.UnplacedValues(task.Gang, int(file.Role), int(file.Rank))
	fill := func(path []byte) string {
		pattern, errParse := names.Parse(string(path))
		err = cmp.Or(err, errParse)
		return pattern.Fill(s.Values)
	}
	transfer := list[file.Number]
	source, target := fill(transfer.Source), fill(transfer.Target)
	// An empty cell must not make it the whole folder.
	if err == nil && (source == "" || target == "" && len(transfer.Target) > 0) {
		err = fmt.Errorf("%s names no file", FormatTransfer(transfer))
	}
	if target == "" || strings.HasSuffix(target, "/") {
		target += filepath.Base(source)
	}
	passage := Passage{Inside: target, Outside: source}
	if out {
		passage = Passage{Inside: source, Outside: target}
	}
	if err == nil && !filepath.IsLocal(passage.Inside) {
		err = outsideSandbox(passage.Inside)
	}
	return passage, err
}

func outsideSandbox(path string) error {
	return fmt.Errorf("%s: it lies outside the sandbox; write a relative path that stays in it", path)
}

// CheckSandboxed refuses a relative --cwd, --stdout or --stderr that leads out of the sandbox.
func CheckSandboxed(c Command) error {
	for _, path := range []string{"", c.Stdout, c.Stderr} {
		if inside := filepath.Join(".", c.Cwd, path); !filepath.IsAbs(c.Cwd) && !filepath.IsAbs(path) && !filepath.IsLocal(inside) {
			return outsideSandbox(inside)
		}
	}
	return nil
}

// Inputs has the source of each place in a sandbox.
type Inputs map[string]string

// Add refuses a second source for a place.
func (i Inputs) Add(p Passage) error {
	place, source := filepath.Clean(p.Inside), filepath.Clean(p.Outside)
	if other, taken := i[place]; taken && other != source {
		return fmt.Errorf("%s: %s would be %s in the sandbox too; write SRC:DST to name another place", source, other, place)
	}
	i[place] = source
	return nil
}

// Mentions reports whether a path holds one of the placeholders.
func Mentions(path []byte, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(string(path), "{"+name+"}") })
}

func checkStaging(group *pb.Group) error {
	task := group.Template
	if len(task.StageIn)+len(task.StageOut) > maxTransfers {
		return fmt.Errorf("a task may stage at most %s paths: stage their folder", text.Number(maxTransfers))
	}
	sample := Staged{Template: task, Items: group.Items}
	// A row whose own cells are at fault fails alone.
	if group.Items != nil {
		sample.Values.Row = slices.Repeat([][]byte{[]byte("item")}, len(group.Items.Columns)+1)
	}
	for _, t := range Templates(task) {
		typed := Command{Cwd: string(t.Cwd), Stdout: string(t.Stdout.GetPath()), Stderr: string(t.Stderr.GetPath())}
		if err := CheckSandboxed(typed); err != nil && Stages(task) && !strings.Contains(typed.Cwd, "{") {
			return err
		}
	}
	inputs := Inputs{}
	for i, flag := range []string{"stage-in", "stage-out"} {
		for number, transfer := range sample.transfers(i == 1) {
			passage, err := sample.Passage(i == 1, &pb.StagedFile{Number: uint32(number)})
			if err == nil && i == 0 && !strings.Contains(FormatTransfer(transfer), "{") {
				err = inputs.Add(passage)
			}
			for _, name := range placeholder.Mentioned(FormatTransfer(transfer)) {
				if task.Gang != nil && gang.IsPlaceholder(name) && name != "role" && name != "rank" {
					err = fmt.Errorf("{%s} cannot be used here: of a gang's placeholders, only {role} and {rank} can", name)
				}
			}
			if err = cmp.Or(err, CheckValue(transfer.Source), CheckValue(transfer.Target)); err != nil {
				return fmt.Errorf("%s: %w", flag, err)
			}
		}
	}
	return nil
}
