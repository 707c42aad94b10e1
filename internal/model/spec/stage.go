package spec

import (
	"bytes"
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
	// CheckValue refuses a NUL, so that can stand in for an escaped colon.
	const escapedColon = "\x00"
	if err := CheckValue([]byte(s)); err != nil {
		return nil, err
	}
	source, target, hasTarget := strings.Cut(strings.ReplaceAll(s, `\:`, escapedColon), ":")
	isBadTarget := hasTarget && (target == "" || strings.Contains(target, ":"))
	if source == "" || isBadTarget {
		return nil, fmt.Errorf(`%q must be written SRC or SRC:DST, with \: for a colon in a path`, s)
	}
	return &pb.Transfer{
		Source: []byte(strings.ReplaceAll(source, escapedColon, ":")),
		Target: []byte(strings.ReplaceAll(target, escapedColon, ":")),
	}, nil
}

// FormatTransfer undoes ParseTransfer.
func FormatTransfer(t *pb.Transfer) string {
	source := strings.ReplaceAll(string(t.Source), ":", `\:`)
	if len(t.Target) == 0 {
		return source
	}
	return source + ":" + strings.ReplaceAll(string(t.Target), ":", `\:`)
}

// StagesOutAll reports whether all that a task makes in a sandbox is carried back, as it names no outputs.
func StagesOutAll(task *pb.Template) bool { return len(task.StageOut) == 0 }

// HasSandbox reports whether the task runs in a sandbox.
func HasSandbox(task *pb.Template) bool { return len(task.StageIn)+len(task.StageOut) > 0 }

// Staged is what staging needs to know of an attempt.
type Staged struct {
	Template *pb.Template
	// Of Items only the columns matter.
	Items  *pb.Items
	Values placeholder.Values
}

// ResolvedTransfer is a transfer with an attempt's values filled in.
type ResolvedTransfer struct {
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
func (s Staged) Passage(out bool, file *pb.StagedFile) (ResolvedTransfer, error) {
	task := s.Template
	transfers := s.transfers(out)
	role, rank := int(file.Role), int(file.Rank)
	isMember := role < len(Templates(task)) && rank < max(1, Ranks(task, role))
	if !isMember || int(file.Number) >= len(transfers) {
		return ResolvedTransfer{}, errors.New("the task has no such file to stage")
	}
	s.Values.Gang = gang.UnplacedValues(task.Gang, role, rank)
	source, target, err := s.fill(transfers[file.Number])
	if err != nil {
		return ResolvedTransfer{}, err
	}
	passage := ResolvedTransfer{Inside: target, Outside: source}
	if out {
		passage = ResolvedTransfer{Inside: source, Outside: target}
	}
	if !filepath.IsLocal(passage.Inside) {
		return passage, outsideSandbox(passage.Inside)
	}
	return passage, nil
}

// fill returns a transfer's paths. A target that is left out, or that ends in a slash, gets the source's own name.
func (s Staged) fill(transfer *pb.Transfer) (source, target string, _ error) {
	patterns, err := parseAll(namesOf(s.Template, s.Items), transfer.Source, transfer.Target)
	if err != nil {
		return "", "", err
	}
	source = patterns[0].Fill(s.Values)
	target = patterns[1].Fill(s.Values)
	// An empty cell must not make it the whole folder.
	hasLostTarget := target == "" && len(transfer.Target) > 0
	if source == "" || hasLostTarget {
		return "", "", fmt.Errorf("%s names no file", FormatTransfer(transfer))
	}
	if target == "" || strings.HasSuffix(target, "/") {
		target += filepath.Base(source)
	}
	return source, target, nil
}

func outsideSandbox(path string) error {
	return fmt.Errorf("%s: it lies outside the sandbox; write a relative path that stays in it", path)
}

// CheckSandboxed refuses a relative --cwd, --stdout or --stderr that leads out of the sandbox.
func CheckSandboxed(c Command) error {
	if filepath.IsAbs(c.Cwd) {
		return nil
	}
	// The empty path stands for the folder itself.
	for _, path := range []string{"", c.Stdout, c.Stderr} {
		inside := filepath.Join(".", c.Cwd, path)
		if !filepath.IsAbs(path) && !filepath.IsLocal(inside) {
			return outsideSandbox(inside)
		}
	}
	return nil
}

// Inputs has the source of each place in a sandbox.
type Inputs map[string]string

// Add refuses a second source for a place.
func (i Inputs) Add(p ResolvedTransfer) error {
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
	if !HasSandbox(task) {
		return nil
	}
	for _, t := range Templates(task) {
		// A folder with placeholders is checked on the node, once they are filled in.
		if bytes.Contains(t.Cwd, []byte("{")) {
			continue
		}
		written := Command{Cwd: string(t.Cwd), Stdout: string(t.Stdout.GetPath()), Stderr: string(t.Stderr.GetPath())}
		if err := CheckSandboxed(written); err != nil {
			return err
		}
	}
	sample := Staged{Template: task, Items: group.Items}
	// The sample has harmless cells, so that a row whose own cells are at fault fails alone.
	if group.Items != nil {
		sample.Values.Row = slices.Repeat([][]byte{[]byte("item")}, len(group.Items.Columns)+1)
	}
	if err := sample.checkTransfers(false); err != nil {
		return fmt.Errorf("stage-in: %w", err)
	}
	if err := sample.checkTransfers(true); err != nil {
		return fmt.Errorf("stage-out: %w", err)
	}
	return nil
}

func (s Staged) checkTransfers(out bool) error {
	inputs := Inputs{}
	for number, transfer := range s.transfers(out) {
		written := FormatTransfer(transfer)
		if s.Template.Gang != nil {
			if err := checkGangNames(written); err != nil {
				return err
			}
		}
		passage, err := s.Passage(out, &pb.StagedFile{Number: uint32(number)})
		if err != nil {
			return err
		}
		if !out && !strings.Contains(written, "{") {
			if err := inputs.Add(passage); err != nil {
				return err
			}
		}
		if err := checkArguments([][]byte{transfer.Source, transfer.Target}); err != nil {
			return err
		}
	}
	return nil
}

// checkGangNames refuses the placeholders in a transfer whose values depend on where the gang is placed.
func checkGangNames(transfer string) error {
	for _, name := range placeholder.Mentioned(transfer) {
		isAllowed := name == "role" || name == "rank"
		if gang.IsPlaceholder(name) && !isAllowed {
			return fmt.Errorf("{%s} cannot be used here: of a gang's placeholders, only {role} and {rank} can", name)
		}
	}
	return nil
}
