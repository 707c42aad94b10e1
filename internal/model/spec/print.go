package spec

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// A Print stands for what a task runs. Tasks of the same print are the same work, in whatever job and slot.
type Print [16]byte

// Prints returns those of a group's tasks. id is what {job} stands for.
func Prints(job *pb.JobSpec, id uint32, layout *Layout, number int) []Print {
	group, span := job.Groups[number], layout.Span(number)
	w := workOf(job, group)
	prints := make([]Print, span.Len())
	seen := make(map[Print]int, len(prints))
	for i := range prints {
		slot := span.Start + uint32(i)
		prints[i] = w.print(placeholder.Values{Index: layout.OwnIndex(slot), Job: id, Row: layout.Row(slot)})
		seen[prints[i]]++
	}
	if len(seen) == len(prints) || group.Items == nil {
		return prints
	}
	// Tasks that run the same are told apart by their rows.
	for i, shared := range prints {
		if seen[shared] > 1 {
			prints[i] = printOf(append(shared[:], bytes.Join(Row(group.Items, i), []byte{0})...))
		}
	}
	return prints
}

func printOf(data []byte) Print {
	sum := sha256.Sum256(data)
	return Print(sum[:])
}

// work is the part of a group's template that says what its tasks do, and not with what or when.
type work struct {
	fixed []byte
	// logs may have {job} in their names, and be the same work all the same.
	texts, logs     []placeholder.Pattern
	gang            []string
	byItem, byIndex bool
	buffer          []byte
}

func workOf(job *pb.JobSpec, group *pb.Group) *work {
	task := group.Template
	w := &work{gang: gang.UnplacedValues(task.Gang, 0, 0)}
	w.fixed = fmt.Appendf(nil, "%q %v", job.Directory, task.Gang.GetMpi())
	var told, outputs, logs [][]byte
	for role, t := range Templates(task) {
		if task.Gang != nil {
			described := task.Gang.Roles[role]
			w.fixed = fmt.Appendf(w.fixed, " %q %d %v", described.Name, described.Size, described.Service)
		}
		w.fixed = fmt.Appendf(w.fixed, " %v %q %d %d %v %v", t.Shell, t.Container.GetImage(),
			len(t.Command), len(t.Env), isShared(t.Stdout), isShared(t.Stderr))
		for _, volume := range t.Container.GetVolumes() {
			w.fixed = fmt.Appendf(w.fixed, " %q %q %v", volume.Host, volume.Inside, volume.ReadOnly)
		}
		told = slices.Concat(told, t.Command, t.Env, [][]byte{t.Cwd})
		outputs = append(outputs, t.Stdout.GetPath())
		logs = append(logs, t.Stderr.GetPath())
	}
	w.fixed = fmt.Appendf(w.fixed, " %d", len(task.StageIn))
	for _, transfer := range task.StageIn {
		told = append(told, transfer.Source, transfer.Target)
	}
	for _, transfer := range task.StageOut {
		outputs = append(outputs, transfer.Source, transfer.Target)
	}
	// Check has seen to the errors.
	names := namesOf(task, group.Items)
	w.texts, _ = parseAll(names, told...)
	isToldCells := w.usesCells(group.Items)
	w.texts, _ = parseAll(names, slices.Concat(told, outputs)...)
	w.logs, _ = parseAll(names, logs...)
	hasOnlyIndex := !w.usesCells(group.Items)

	all := bytes.Join(told, nil)
	readsItem := bytes.Contains(all, []byte("MUSTER_ITEM"))
	// A program that is told nothing of its task must read that from its variables.
	isToldNothing := !readsItem && !IsSingleTask(group) && !isToldCells
	w.byItem = group.Items != nil && (readsItem || isToldNothing)
	w.byIndex = isToldNothing && hasOnlyIndex || bytes.Contains(all, []byte("MUSTER_INDEX"))
	return w
}

// isShared is true of a file that the server makes of several tasks' output.
func isShared(redirect *pb.Redirect) bool { return redirect.GetCollected() && !redirect.GetLive() }

func (w *work) usesCells(items *pb.Items) bool {
	if items == nil {
		return false
	}
	withCells := func(cell string) Print {
		return w.print(placeholder.Values{Row: slices.Repeat([][]byte{[]byte(cell)}, 1+len(items.Columns))})
	}
	return withCells("a/a.a") != withCells("b/b.b")
}

func (w *work) print(values placeholder.Values) Print {
	values.Gang = w.gang
	// No text holds a NUL.
	data := w.buffer[:0]
	data = append(data, w.fixed...)
	for _, pattern := range w.texts {
		data = append(append(data, 0), pattern.Fill(values)...)
	}
	values.Job = 0
	for _, pattern := range w.logs {
		data = append(append(data, 0), pattern.Fill(values)...)
	}
	if w.byItem {
		data = append(append(data, 0), values.Row[0]...)
	}
	if w.byIndex {
		data = strconv.AppendInt(append(data, 0), values.Index, 10)
	}
	w.buffer = data
	return printOf(data)
}

// Scatter hashes a number, so that the sums of different sets of them differ.
func Scatter(n uint64) uint64 {
	hashed := printOf(binary.BigEndian.AppendUint64(nil, n))
	return binary.BigEndian.Uint64(hashed[:])
}
