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
	slices.SortStableFunc(needs, func(a, b Need) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	needs = slices.CompactFunc(needs, func(a, b Need) bool { return a.Kind == b.Kind && a.Name == b.Name })
	return slices.DeleteFunc(needs, Need.isMet)
}

func (n Need) isMet() bool {
	if n.Kind != Program {
		_, err := os.Stat(n.Name)
		return err == nil
	}
	_, err := exec.LookPath(n.Name)
	// A command such as `module` is a function that bash passes on.
	return err == nil || os.Getenv("BASH_FUNC_"+n.Name+"%%") != ""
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
	list := needList{needs: p.Folders(), stagedOut: map[string]bool{}}
	for _, b := range p.Batches {
		if driver := b.Spec.Cluster.GetDriver(); driver != nil {
			list.addProgram(b, string(driver[0]), string(b.Spec.Directory))
			continue
		}
		for number, group := range b.Spec.Groups {
			recipes, _ := spec.CommandTemplates(group.Template, group.Items)
			span := b.Layout.Span(number)
			for slot := span.Start; slot < min(span.End, span.Start+mostTasks); slot++ {
				values := placeholder.Values{Index: b.Layout.OwnIndex(slot), Attempt: 1, Row: b.Layout.Row(slot)}
				task := spec.Staged{Template: group.Template, Items: group.Items, Values: values}
				list.addFiles(b, task)
				list.addPrograms(b, task, recipes)
			}
		}
	}
	return slices.DeleteFunc(list.needs, func(need Need) bool {
		return need.Kind != Folder && list.isStagedOut(need.Name)
	})
}

type needList struct {
	needs []Need
	// stagedOut has the paths that tasks will make.
	stagedOut map[string]bool
}

// isStagedOut reports whether a task makes the path, or a folder that it is in.
func (l *needList) isStagedOut(path string) bool {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if l.stagedOut[path] {
			return true
		}
	}
	return false
}

func (l *needList) addFiles(b *Batch, task spec.Staged) {
	outsidePath := func(isOutput bool, number int) (path string, ok bool) {
		passage, err := task.Passage(isOutput, &pb.StagedFile{Number: uint32(number)})
		return filepath.Clean(stage.Under(string(b.Spec.Directory), passage.Outside)), err == nil
	}
	for number := range task.Template.StageIn {
		if path, ok := outsidePath(false, number); ok {
			l.needs = append(l.needs, Need{File, path, b.Title()})
		}
	}
	for number := range task.Template.StageOut {
		if path, ok := outsidePath(true, number); ok {
			l.stagedOut[path] = true
		}
	}
}

func (l *needList) addPrograms(b *Batch, task spec.Staged, recipes []*spec.CommandTemplate) {
	folder := string(b.Spec.Directory)
	template := task.Template
	if template.Gang.GetMpi() {
		l.addProgram(b, framework.Mpiexec, folder)
	}
	for role, process := range spec.Templates(template) {
		task.Values.Gang = gang.UnplacedValues(template.Gang, role, 0)
		command, err := recipes[role].Command(task.Values)
		if err != nil || process.Container != nil {
			continue
		}
		name := command.Words[0]
		if process.Shell {
			name = placeholder.Program(command.Script)
		}
		// In a sandbox, a relative path is what has been staged in.
		isStagedIn := spec.HasSandbox(template) && !filepath.IsAbs(name) && strings.Contains(name, "/")
		if name != "" && !isStagedIn {
			l.addProgram(b, name, stage.Under(folder, command.Cwd))
		}
	}
}

func (l *needList) addProgram(b *Batch, name, folder string) {
	if strings.Contains(name, "/") {
		name = filepath.Clean(stage.Under(folder, name))
	}
	l.needs = append(l.needs, Need{Program, name, b.Title()})
}
