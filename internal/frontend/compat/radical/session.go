// Package radical translates a record of a RADICAL-Pilot session into one of muster's. Each batch becomes a job,
// and each task a bash script in a sandbox that all nodes share.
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
	// Commands has each task's command line, by its uid.
	Commands map[string]string

	rules *remap.Rules
	// clientDir stands for the folder of the original client.
	clientDir string
	pilots    []*description
	// scripts are by their names in the sandbox's folder of scripts.
	scripts map[string]string
	// stagedOut has the paths outside the sandbox that tasks stage out to.
	stagedOut map[string]bool
	// day is that of the session, counted from 1970, or 0 if no path has told.
	day int
}

func isDescription(name string) bool {
	return taskFile().MatchString(name) || pilotFile().MatchString(name)
}

// Find returns the folder that holds the descriptions. The variables name the folder above it.
func Find(dir string) (string, error) {
	hasDescriptions := func(dir string) bool {
		entries, _ := os.ReadDir(dir)
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return isDescription(entry.Name()) })
	}
	entries, err := os.ReadDir(dir)
	if err != nil || hasDescriptions(dir) {
		return dir, err
	}
	var sessions []string
	for _, entry := range entries {
		if session := filepath.Join(dir, entry.Name()); hasDescriptions(session) {
			sessions = append(sessions, session)
		}
	}
	switch len(sessions) {
	case 0:
		return "", fmt.Errorf("%s holds no record: it has no %s, and none of RADICAL-Pilot's task.N.batch.N.json",
			dir, record.ManifestFile)
	case 1:
		return sessions[0], nil
	}
	return "", fmt.Errorf("%s holds %d sessions: name one, such as %s",
		dir, len(sessions), sessions[len(sessions)-1])
}

// Read translates a folder of descriptions. Its error has the first fault of each file.
func Read(dir string, rules *remap.Rules) (*Session, error) {
	return readFrom(os.DirFS(dir), dir, rules)
}

func readFrom(files fs.FS, dir string, rules *remap.Rules) (*Session, error) {
	clientDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	s := &Session{
		Record:    &record.Record{},
		Programs:  map[string]string{},
		Files:     map[string]string{},
		Commands:  map[string]string{},
		rules:     rules,
		clientDir: clientDir,
		scripts:   map[string]string{},
		stagedOut: map[string]bool{},
	}
	batches, faults := s.readDescriptions(files, dir)
	s.addSharedScripts()
	environment := text.Bytes(taskEnvironment())
	expected := 0
	for _, number := range slices.Sorted(maps.Keys(batches)) {
		if number > expected {
			gap := spec.FormatArray([]*pb.IndexRange{{First: int64(expected), Last: int64(number - 1)}})
			s.Warnings = append(s.Warnings,
				fmt.Sprintf("%s has no batch %s, so files may be lost; going on with batch %d", dir, gap, number))
		}
		expected = number + 1
		s.addJob(number, batches[number], environment)
		faults = append(faults, faultsOf(batches[number])...)
	}
	faults = append(faults, faultsOf(s.pilots)...)
	if len(faults) == 0 && len(s.Jobs) == 0 {
		return nil, fmt.Errorf("%s describes no task: RADICAL-Pilot no longer records them by release 1.33", dir)
	}
	const mostFaults = 10
	if more := len(faults) - mostFaults; more > 0 {
		faults = append(faults[:mostFaults], fmt.Errorf("and faults in %s", text.Count(more, "more file")))
	}
	return s, errors.Join(faults...)
}

// taskEnvironment is this process's, without the Variables.
func taskEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(Variables, name)
	})
}

// addJob translates a batch, which follows the one before it.
func (s *Session) addJob(batch int, tasks []*description, environment [][]byte) {
	job := &record.Job{
		ID:       len(s.Jobs) + 1,
		Finished: record.Never,
		Spec: &pb.JobSpec{
			Name:        fmt.Sprintf("batch-%03d", batch),
			Directory:   []byte(s.clientDir),
			Environment: environment,
		},
	}
	if job.ID > 1 {
		job.Follows = ranges.Set{ranges.One(uint32(job.ID - 1))}
	}
	for _, d := range tasks {
		job.Spec.Groups = append(job.Spec.Groups, s.translate(d))
	}
	job.Layout = spec.NewLayout(job.Spec)
	s.Jobs = append(s.Jobs, job)
}

func faultsOf(descriptions []*description) (faults []error) {
	for _, d := range descriptions {
		if d.err != nil {
			faults = append(faults, d.err)
		}
	}
	return faults
}

// sessionDay finds the day in a session's name.
var sessionDay = lazy.Regexp(`rp\.session\.[^/\s"]*\.(0\d{5})\.\d{4}`)

func (s *Session) noteDay(in []byte) {
	if s.day == 0 {
		if match := sessionDay().FindSubmatch(in); match != nil {
			s.day, _ = strconv.Atoi(string(match[1]))
		}
	}
}

// readDescriptions returns those of the tasks by batch, and keeps those of the pilots.
func (s *Session) readDescriptions(files fs.FS, dir string) (batches map[int][]*description, faults []error) {
	entries, err := fs.ReadDir(files, ".")
	if err != nil {
		faults = append(faults, err)
	}
	batches = map[int][]*description{}
	s.noteDay([]byte(dir))
	// Shorter names go first, as a task's number may have outgrown its padding.
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(len(a.Name()), len(b.Name())) })
	for _, entry := range entries {
		name := entry.Name()
		file := filepath.Join(dir, name)
		if strings.HasPrefix(name, ".") {
			continue
		}
		if !isDescription(name) {
			if name != "session.json" && strings.HasSuffix(name, ".json") {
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
