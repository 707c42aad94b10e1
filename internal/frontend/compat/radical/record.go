// Package radical translates a record of a RADICAL-Pilot session into one of muster's. Each batch becomes a job, and each
// task a bash script in a sandbox that all nodes share.
package radical

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/history/remap"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Program is the name of RADICAL-Pilot's own replay command.
const Program = "radical-pilot-run-session"

// Variables name the folder of records, in old and in new releases.
var Variables = []string{"RADICAL_PILOT_RECORD_SESSION", "RADICAL_PILOT_SESSION_RECORD"}

var (
	taskFile  = lazy.Regexp(`^(.+)\.batch\.(\d{1,9})\.json$`)
	pilotFile = lazy.Regexp(`^(pilot\.\d+)(?:\.batch\.\d+)?\.json$`)
)

// Session is a translated record.
type Session struct {
	*record.Record
	// Programs and Files are what tasks need of this site, each with the first file that names it.
	Programs, Files map[string]string
	// Commands are by task.
	Commands map[string]string

	rules *remap.Rules
	// client is the folder that stands for the original client's.
	client string
	pilots []*description
	// scripts are by their names in the sandbox's folder of scripts.
	scripts map[string]string
	// made has the paths outside the sandbox that tasks stage out to.
	made map[string]bool
	// day is that of the session, counted from 1970, or 0 if no path has told.
	day int
}

func isDescription(name string) bool {
	return taskFile().MatchString(name) || pilotFile().MatchString(name)
}

// Find returns the folder that holds the descriptions. The variables name the folder above it.
func Find(dir string) (string, error) {
	holds := func(dir string) bool {
		entries, _ := os.ReadDir(dir)
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return isDescription(entry.Name()) })
	}
	entries, err := os.ReadDir(dir)
	if err != nil || holds(dir) {
		return dir, err
	}
	var sessions []string
	for _, entry := range entries {
		if session := filepath.Join(dir, entry.Name()); holds(session) {
			sessions = append(sessions, session)
		}
	}
	switch len(sessions) {
	case 0:
		return "", fmt.Errorf("%s holds no record: it has no %s, and none of RADICAL-Pilot's task.N.batch.N.json", dir, record.ManifestFile)
	case 1:
		return sessions[0], nil
	}
	return "", fmt.Errorf("%s holds %d sessions: name one, such as %s", dir, len(sessions), sessions[len(sessions)-1])
}

// Read translates all, and returns every file's first fault.
func Read(dir string, rules *remap.Rules) (*Session, error) {
	return readFrom(os.DirFS(dir), dir, rules)
}

func readFrom(files fs.FS, dir string, rules *remap.Rules) (s *Session, err error) {
	s = &Session{Record: &record.Record{}, rules: rules, scripts: map[string]string{}, Programs: map[string]string{}, Files: map[string]string{}}
	s.made, s.Commands = map[string]bool{}, map[string]string{}
	if s.client, err = os.Getwd(); err != nil {
		return nil, err
	}
	batches, faults := s.readDescriptions(files, dir)
	s.addSharedScripts()
	environment := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(Variables, name)
	})
	expected := 0
	for _, number := range slices.Sorted(maps.Keys(batches)) {
		if number > expected {
			gap := spec.FormatArray([]*pb.IndexRange{{First: int64(expected), Last: int64(number - 1)}})
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s has no batch %s, so files may be lost; going on with batch %d", dir, gap, number))
		}
		job := &record.Job{ID: len(s.Jobs) + 1, Finished: record.Never, Spec: &pb.JobSpec{
			Name: fmt.Sprintf("batch-%03d", number), Directory: []byte(s.client), Environment: text.Bytes(environment),
		}}
		if len(s.Jobs) > 0 {
			job.Follows = ranges.Set{ranges.One(uint32(len(s.Jobs)))}
		}
		for _, d := range batches[number] {
			job.Spec.Groups, faults = append(job.Spec.Groups, s.translate(d)), append(faults, d.err)
		}
		job.Layout, s.Jobs, expected = spec.NewLayout(job.Spec), append(s.Jobs, job), number+1
	}
	for _, d := range s.pilots {
		faults = append(faults, d.err)
	}
	if faults = slices.DeleteFunc(faults, func(err error) bool { return err == nil }); len(faults) == 0 && len(s.Jobs) == 0 {
		return nil, fmt.Errorf("%s describes no task: RADICAL-Pilot no longer records them by release 1.33", dir)
	}
	const mostFaults = 10
	if more := len(faults) - mostFaults; more > 0 {
		faults = append(faults[:mostFaults], fmt.Errorf("and faults in %s", text.Count(more, "more file")))
	}
	return s, errors.Join(faults...)
}

// A session's name holds its day.
var sessionDay = lazy.Regexp(`rp\.session\.[^/\s"]*\.(0\d{5})\.\d{4}`)

func (s *Session) noteDay(in []byte) {
	if s.day == 0 {
		if match := sessionDay().FindSubmatch(in); match != nil {
			s.day, _ = strconv.Atoi(string(match[1]))
		}
	}
}

func (s *Session) readDescriptions(files fs.FS, dir string) (batches map[int][]*description, faults []error) {
	entries, err := fs.ReadDir(files, ".")
	batches, faults = map[int][]*description{}, []error{err}
	s.noteDay([]byte(dir))
	// A task's number may have outgrown its padding.
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(len(a.Name()), len(b.Name())) })
	for _, entry := range entries {
		name, file := entry.Name(), filepath.Join(dir, entry.Name())
		if strings.HasPrefix(name, ".") || !isDescription(name) {
			if name != "session.json" && name[0] != '.' && strings.HasSuffix(name, ".json") {
				s.Warnings = append(s.Warnings, file+" is not named like task.000000.batch.000.json, and is left out")
			}
			continue
		}
		data, err := fs.ReadFile(files, name)
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			faults = append(faults, &text.LineError{File: file, Err: pathError.Err})
			continue
		}
		s.noteDay(data)
		d, err := parseDescription(file, data)
		switch {
		case err != nil:
			faults = append(faults, err)
		case pilotFile().MatchString(name):
			s.pilots = append(s.pilots, d)
		default:
			number, _ := strconv.Atoi(taskFile().FindStringSubmatch(name)[2])
			batches[number] = append(batches[number], d)
		}
	}
	return batches, faults
}
