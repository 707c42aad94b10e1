package monitor

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// These parameters choose what a task's page and a download are about: an attempt's number, and a member of a gang.
const (
	attemptParameter = "attempt"
	memberParameter  = "member"
)

// taskView is one attempt of a task.
type taskView struct {
	// Process is that of the chosen member, or of the one that failed first, or of the first.
	Process view.Process
	// Cells are the task's own, in the order of their columns.
	Cells []*pb.Cell
	// Attempts has the oldest first.
	Attempts []attemptRow
	// Members is empty unless it is a gang of several. It has a page of them, and the one that failed first.
	Members []memberRow
	Size    int
	// AllMembers is the address with no member chosen, if one is.
	AllMembers string
}

type attemptRow struct {
	view.AttemptDetails
	Link     string
	IsChosen bool
}

type memberRow struct {
	view.Process
	Link     string
	IsChosen bool
	// Failure is set for the one whose failure has ended the gang.
	Failure string
}

type logView struct {
	Job   int
	Lines []feed.Line
	// About says which attempt and member it is, if there is a choice.
	About string
	// Files are where the output goes instead.
	Files []outputFile
	// Download is the address of the whole, to which a stream can be added.
	Download string
	// Cut is set if there are earlier lines.
	Cut bool
	// Labelled is set if lines come from several tasks.
	Labelled bool
}

// An outputFile is a --stdout or a --stderr. Writer is its step or its member, if that has a name.
type outputFile struct{ Writer, Stream, Path string }

func outputFiles(writer, stdout, stderr string) (files []outputFile) {
	for _, file := range []outputFile{{writer, "output", stdout}, {writer, "error", stderr}} {
		if file.Path != "" {
			files = append(files, secret.MaskFields(file))
		}
	}
	return files
}

func downloadAddress(target string, query url.Values) string {
	return (&url.URL{Path: "/jobs/" + target + "/download", RawQuery: query.Encode(), ForceQuery: true}).String()
}

// addTask shows the attempt and the member that the address names.
func (m *monitor) addTask(p *page, data *jobPage) error {
	number, _ := strconv.ParseUint(p.query(attemptParameter), 10, 31)
	request := &pb.AttemptRequest{
		Target: data.Target, Attempt: uint32(number), Member: text.Valid(p.query(memberParameter)),
		FromMember: uint32(p.firstRow()), MostMembers: feed.PageSize,
	}
	answer, err := m.feed.Attempt(request)
	if err != nil {
		return err
	}
	details := secret.MaskFields(view.TaskDetailsOf(answer.Details))
	shown := &taskView{Process: details.Process, Size: details.Size}
	for _, cell := range answer.Details.Task.Cells {
		shown.Cells = append(shown.Cells, &pb.Cell{Column: cell.Column, Value: []byte(details.Columns[cell.Column])})
	}
	chosen := shown.addAttempts(p, details.Attempts, int(number))
	if details.Size > 1 {
		ended := chosen.Attempt
		if number == 0 && details.State == view.Waiting {
			// The members are those of its next attempt.
			ended = view.Attempt{}
		}
		shown.addMembers(p, details.Members, ended, request.Member)
	}

	process := shown.Process
	log := &logView{Job: details.Job, Files: outputFiles(process.Member, process.Stdout, process.Stderr)}
	log.Lines, log.Cut = feed.Lines(&pb.OutputTail{Blocks: answer.Blocks, Cut: answer.Cut})
	query := url.Values{}
	if len(shown.Attempts) > 1 {
		log.About = fmt.Sprintf(" of attempt %d", chosen.Number)
	}
	if number > 0 {
		query.Set(attemptParameter, fmt.Sprint(number))
	}
	if request.Member != "" {
		log.About = " of " + request.Member + log.About
		query.Set(memberParameter, request.Member)
	}
	log.Download = downloadAddress(data.Target, query)
	data.Shown, data.Log = shown, log
	return nil
}

// addAttempts takes 0 for the latest, and returns the one that is chosen, if there is any.
func (v *taskView) addAttempts(p *page, attempts []view.AttemptDetails, number int) (chosen view.AttemptDetails) {
	for i, attempt := range attempts {
		row := attemptRow{AttemptDetails: attempt, Link: p.addressWith(attemptParameter, fmt.Sprint(attempt.Number))}
		row.IsChosen = attempt.Number == number || number == 0 && i == len(attempts)-1
		if row.IsChosen {
			chosen = attempt
		}
		v.Attempts = append(v.Attempts, row)
	}
	return chosen
}

func (v *taskView) addMembers(p *page, members []view.Process, attempt view.Attempt, chosen string) {
	p.rowsAmong(v.Size)
	for _, member := range members {
		row := memberRow{Process: member, Link: p.addressWith(memberParameter, member.Member)}
		row.IsChosen = member.Member == chosen
		hasFailed := member.Member == attempt.FailedMember
		if row.IsChosen || hasFailed && chosen == "" {
			v.Process = member
		}
		if hasFailed {
			row.Failure = attempt.Reason
			v.Members = slices.Insert(v.Members, 0, row)
		} else {
			v.Members = append(v.Members, row)
		}
	}
	if chosen != "" {
		v.AllMembers = p.addressWith(memberParameter, "")
	}
}

// addLog is for a job or a step.
func (m *monitor) addLog(data *jobPage) error {
	tail, err := m.feed.Tail(data.Target)
	if err != nil {
		return err
	}
	log := &logView{Job: data.Job.ID, Labelled: true, Download: downloadAddress(data.Target, nil)}
	log.Lines, log.Cut = feed.Lines(tail)
	steps := data.graph.Steps
	if data.graph.Named != nil {
		steps = []*pb.Step{data.graph.Named}
	}
	for _, s := range steps {
		log.Files = append(log.Files, outputFiles(s.Name, string(s.Stdout), string(s.Stderr))...)
	}
	data.Log = log
	return nil
}

func (m *monitor) logs(p *page) (any, error) {
	data, err := m.explain(p)
	if err != nil {
		return nil, err
	}
	if data.Task != nil {
		return data, m.addTask(p, data)
	}
	return data, m.addLog(data)
}
