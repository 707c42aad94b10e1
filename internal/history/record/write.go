package record

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Write makes a record in a folder that is new or empty. The manifest comes last, so a part is never taken for the whole.
func (r *Record) Write(dir string) (err error) {
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty: name a new folder", dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer func() {
		for _, name := range []string{"jobs", attemptsFile, ManifestFile} {
			if err != nil {
				_ = os.RemoveAll(filepath.Join(dir, name))
			}
		}
	}()
	mode := fs.FileMode(0o666)
	if r.MayHoldSecrets() {
		mode = 0o600
	}
	if err = os.MkdirAll(filepath.Dir(filepath.Clean(dir)), 0o777); err != nil {
		return err
	}
	if err = os.MkdirAll(filepath.Join(dir, "jobs"), mode|mode>>2&0o111); err != nil {
		return err
	}
	m := r.manifest()
	for i, job := range r.Jobs {
		if job.Spec.Cluster == nil {
			err = cmp.Or(err, writeJob(dir, m.Jobs[i].File, job, mode))
		}
	}
	file, errCreate := os.OpenFile(filepath.Join(dir, attemptsFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errCreate != nil {
		return errCreate
	}
	out := bufio.NewWriter(file)
	r.writeAttempts(out)
	if err := cmp.Or(err, out.Flush(), file.Close()); err != nil {
		return err
	}
	return writeTOML(filepath.Join(dir, ManifestFile), "# A record, for `muster replay`. Bare times are seconds since it began.\n", m, mode)
}

// MayHoldSecrets reports whether the record has variables' values, a pool's scripts or a password in a command.
func (r *Record) MayHoldSecrets() bool {
	mayHold := func(t *pb.Template) bool {
		command := text.Strings(t.Command)
		return len(t.Env) > 0 || !slices.Equal(secret.MaskWords(command), command)
	}
	inGroup := func(group *pb.Group) bool { return slices.ContainsFunc(spec.Templates(group.Template), mayHold) }
	return slices.ContainsFunc(r.Jobs, func(job *Job) bool { return slices.ContainsFunc(job.Spec.Groups, inGroup) }) ||
		slices.ContainsFunc(r.Pools, func(pool *pb.PoolSpec) bool { return len(pool.Setup)+len(pool.Check)+len(pool.NativeArguments) > 0 })
}

func writeTOML(path, comment string, value any, mode fs.FileMode) error {
	data, err := toml.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append([]byte(comment), data...), mode)
}

func (r *Record) manifest() manifest {
	m := manifest{Format: Format, Began: r.Began, Forgotten: r.Forgotten}
	for _, job := range r.Jobs {
		entry := jobEntry{
			ID: job.ID, File: fmt.Sprintf("jobs/%d.toml", job.ID), Folder: tomlfile.FromText(job.Spec.Directory),
			After: formatJobs(job.After), Follows: formatJobs(job.Follows), SubmittedBy: job.Parent, ReplayOf: job.Spec.ReplayOf,
			AddsTo: tomlfile.FromTexts(addedTo(job.Spec)), Cancelled: job.Cancelled,
			Interactive: job.Interactive, Submitted: inSeconds(job.Submitted), Finished: inSeconds(job.Finished),
		}
		if job.Spec.Cluster != nil {
			entry.File, entry.Cluster = "", clusterEntryOf(job.Spec)
		}
		m.Jobs, m.Attempts = append(m.Jobs, entry), m.Attempts+len(job.Attempts)
	}
	for _, pool := range r.Pools {
		m.Pools = append(m.Pools, poolEntryOf(pool))
	}
	for _, p := range r.Pilots {
		m.Pilots = append(m.Pilots, pilotEntry{p.ID, p.Pool, p.System, p.Nodes, inSeconds(p.Submitted), inSeconds(p.Started), inSeconds(p.Ended)})
	}
	for _, n := range r.Nodes {
		m.Nodes = append(m.Nodes, nodeEntry{
			n.ID, n.Name, n.Pilot, amountOf(n.Offer.Proto()), n.Attributes, timeUnless(int64(n.Limit), 0), inSeconds(n.Joined), inSeconds(n.Left),
		})
	}
	return m
}

func writeJob(dir, name string, job *Job, mode fs.FileMode) error {
	itemsFile := func(entry int) string { return fmt.Sprintf("%d-items-%d.tsv", job.ID, entry+1) }
	for number, entry := range job.Spec.Groups {
		if entry.Items == nil {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, filepath.Dir(name), itemsFile(number)), itemsTable(entry), mode); err != nil {
			return err
		}
	}
	content, err := jobinput.Format(job.Spec, itemsFile)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), content, mode)
}
