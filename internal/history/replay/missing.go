package replay

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/transport/stage"
)

// Need is a program, a file or a folder that tasks need.
type Need struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// For is the first job or description that needs it.
	For string `json:"for"`
}

// The kinds of Need.
const (
	Program = "program"
	File    = "file"
	Folder  = "folder"
)

// Missing returns, once each, the needs that this host cannot meet.
func Missing(needs []Need) []Need {
	needs = slices.Clone(needs)
	slices.SortStableFunc(needs, func(a, b Need) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	needs = slices.CompactFunc(needs, func(a, b Need) bool { return a.Kind == b.Kind && a.Name == b.Name })
	return slices.DeleteFunc(needs, func(need Need) bool {
		if need.Kind != Program {
			_, err := os.Stat(need.Name)
			return err == nil
		}
		// `module` is a function that bash passes on.
		_, err := exec.LookPath(need.Name)
		return err == nil || os.Getenv("BASH_FUNC_"+need.Name+"%%") != ""
	})
}

// Folders lists those that the jobs run in.
func (p *Plan) Folders() (needs []Need) {
	for _, b := range p.Batches {
		needs = append(needs, Need{Folder, string(b.Spec.Directory), b.Title()})
	}
	return needs
}

// Needs lists what the jobs name, except what one of them stages out. Of a long array it looks only at the start.
func (p *Plan) Needs() []Need {
	const mostTasks = 10_000
	survey := survey{needs: p.Folders(), made: map[string]bool{}}
	for _, b := range p.Batches {
		if driver := b.Spec.Cluster.GetDriver(); driver != nil {
			survey.program(b, string(driver[0]), string(b.Spec.Directory))
			continue
		}
		for number, group := range b.Spec.Groups {
			recipes, _ := spec.Recipes(group.Template, group.Items)
			span := b.Layout.Span(number)
			for slot := span.Start; slot < min(span.End, span.Start+mostTasks); slot++ {
				values := placeholder.Values{Index: b.Layout.OwnIndex(slot), Attempt: 1, Row: b.Layout.Row(slot)}
				survey.task(b, spec.Staged{Template: group.Template, Items: group.Items, Values: values}, recipes)
			}
		}
	}
	return slices.DeleteFunc(survey.needs, func(need Need) bool {
		for above := need.Name; need.Kind != Folder && above != filepath.Dir(above); above = filepath.Dir(above) {
			if survey.made[above] {
				return true
			}
		}
		return false
	})
}

type survey struct {
	needs []Need
	made  map[string]bool
}

func (s *survey) program(b *Batch, name, folder string) {
	if strings.Contains(name, "/") {
		name = filepath.Clean(stage.Under(folder, name))
	}
	s.needs = append(s.needs, Need{Program, name, b.Title()})
}

func (s *survey) task(b *Batch, task spec.Staged, recipes []*spec.Recipe) {
	folder, t := string(b.Spec.Directory), task.Template
	for i, transfers := range [][]*pb.Transfer{t.StageIn, t.StageOut} {
		for number := range transfers {
			passage, err := task.Passage(i == 1, &pb.StagedFile{Number: uint32(number)})
			if path := filepath.Clean(stage.Under(folder, passage.Outside)); err == nil && i == 1 {
				s.made[path] = true
			} else if err == nil {
				s.needs = append(s.needs, Need{File, path, b.Title()})
			}
		}
	}
	if t.Gang.GetMpi() {
		s.program(b, framework.Mpiexec, folder)
	}
	for role, process := range spec.Templates(t) {
		task.Values.Gang = gang.UnplacedValues(t.Gang, role, 0)
		command, err := recipes[role].Command(task.Values)
		if err != nil || process.Container != nil {
			continue
		}
		name := command.Words[0]
		if process.Shell {
			name = placeholder.Program(command.Script)
		}
		// In a sandbox, a relative path is what has been staged in.
		if name != "" && (!spec.Stages(t) || filepath.IsAbs(name) || !strings.Contains(name, "/")) {
			s.program(b, name, stage.Under(folder, command.Cwd))
		}
	}
}
