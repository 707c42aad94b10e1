package record

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const largestID = 1<<31 - 2

// IsIn reports whether a folder holds a record of muster's, or what is left of one.
func IsIn(dir string) bool {
	return slices.ContainsFunc([]string{ManifestFile, attemptsFile}, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

type reader struct {
	*Record
	files    fs.FS
	dir      string
	manifest tomlfile.File
	// environment is shared by all jobs that inherit it.
	environment     [][]byte
	format, lastJob int
}

// Read reads a record. A fault in it is a *text.LineError.
func Read(dir string) (*Record, error) { return readFrom(os.DirFS(dir), dir) }

func readFrom(files fs.FS, dir string) (*Record, error) {
	r := &reader{Record: &Record{}, files: files, dir: dir, environment: text.Bytes(os.Environ())}
	m, err := r.readManifest()
	if err != nil {
		return nil, err
	}
	r.Began, r.Forgotten, r.format = m.Began, m.Forgotten, m.Format
	for _, entry := range m.Jobs {
		r.lastJob = max(r.lastJob, min(entry.ID, largestID))
	}
	err = cmp.Or(
		eachEntry(r, "job", m.Jobs, r.addJob), eachEntry(r, "pool", m.Pools, r.addPool),
		eachEntry(r, "pilot", m.Pilots, r.addPilot), eachEntry(r, "node", m.Nodes, r.addNode))
	if err != nil {
		return nil, err
	}
	if err := r.checkOrder(); err != nil {
		return nil, err
	}
	name, data, err := r.read(attemptsFile)
	// A record that was written by hand has no outcomes.
	if errors.Is(err, fs.ErrNotExist) && m.Attempts == 0 {
		return r.Record, nil
	} else if err != nil {
		return nil, err
	}
	rows, err := r.readAttempts(name, data)
	if err == nil && rows < m.Attempts {
		err = r.manifest.ErrorAt("", 0, "attempts",
			fmt.Errorf("%s has %s, not %s: it is cut short, or else correct this number", name, text.Count(rows, "attempt"), text.Number(m.Attempts)))
	}
	return r.Record, err
}

func (r *reader) checkOrder() error {
	ordered := r.InOrder()
	if len(ordered) == len(r.Jobs) {
		return nil
	}
	stuck := slices.IndexFunc(r.Jobs, func(job *Job) bool { return !slices.Contains(ordered, job) })
	return r.manifest.ErrorAt("job", stuck, "after", errors.New("after: the job would wait for itself, or for jobs that wait for each other"))
}

func eachEntry[T any](r *reader, heading string, entries []T, add func(*place, T)) error {
	for number, entry := range entries {
		p := &place{file: r.manifest, heading: heading, number: number}
		if add(p, entry); p.err != nil {
			return p.err
		}
	}
	return nil
}

// read returns a file's name for messages, too.
func (r *reader) read(name string) (string, []byte, error) {
	shown := filepath.Join(r.dir, name)
	data, err := fs.ReadFile(r.files, path.Clean(name))
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		if err = pathError.Err; !filepath.IsLocal(name) {
			err = errors.New("it lies outside the record")
		}
	}
	if err != nil {
		return shown, nil, &text.LineError{File: shown, Err: err}
	}
	return shown, data, nil
}

func (r *reader) readManifest() (m manifest, _ error) {
	name, data, err := r.read(ManifestFile)
	if err == nil {
		r.manifest, err = tomlfile.New(name, data)
	}
	if err != nil {
		return m, err
	}
	// A later format has keys that this one lacks, and the format is the cause to name.
	switch err = r.manifest.Decode(&m); {
	case m.Format > Format:
		return m, r.manifest.ErrorAt("", 0, "format",
			fmt.Errorf("the record has format %d, and this muster reads up to %d: upgrade muster", m.Format, Format))
	case err == nil && m.Format < 1:
		return m, &text.LineError{File: name, Line: 1, Err: fmt.Errorf("a record starts with format = %d", Format)}
	}
	return m, err
}

func checkID[T any](p *place, id int, earlier []T, idOf func(T) int) {
	least := 1
	if len(earlier) > 0 {
		least += idOf(earlier[len(earlier)-1])
	}
	p.require("id", id >= least && id <= largestID, "each %s needs one that is above those before it, so %d or more", p.heading, least)
}

func (r *reader) addJob(p *place, entry jobEntry) {
	checkID(p, entry.ID, r.Jobs, func(j *Job) int { return j.ID })
	job := &Job{
		ID: entry.ID, After: p.jobs("after", entry.After, r.lastJob+1), Follows: p.jobs("follows", entry.Follows, entry.ID),
		Parent: entry.SubmittedBy, Cancelled: entry.Cancelled, Interactive: entry.Interactive,
		Submitted: p.instant("submitted", entry.Submitted, 0), Finished: p.instant("finished", entry.Finished, Never),
	}
	p.require("submitted-by", job.Parent >= 0 && job.Parent < job.ID, "it can name only a job before job %d", job.ID)
	folder := p.text("folder", entry.Folder)
	p.require("folder", len(folder) == 0 || folder[0] == '/', "%q is not an absolute path", folder)
	p.fail("folder", spec.CheckValue(folder))
	p.require("file", (entry.File == "") != (entry.Cluster == nil), "a job needs either a file or a [job.cluster]")
	if p.err != nil {
		return
	}
	if entry.Cluster != nil {
		job.Spec = r.readCluster(p, entry.Cluster)
	} else {
		job.Spec = r.readJobFile(p, entry.File)
	}
	if p.err != nil {
		return
	}
	if len(folder) > 0 {
		job.Spec.Directory = folder
	}
	if !spec.IsClean(job.Spec.Environment) {
		job.Spec.Environment = r.environment
	}
	job.Spec.ReplayOf = entry.ReplayOf
	markAddedTo(job.Spec, p.texts("adds-to", entry.AddsTo))
	job.Layout, r.Jobs = spec.NewLayout(job.Spec), append(r.Jobs, job)
}

func (r *reader) readJobFile(p *place, file string) *pb.JobSpec {
	name, data, err := r.read(file)
	if p.fail("file", err); err != nil {
		return nil
	}
	input := jobinput.Input{File: name, Files: map[string][]byte{name: data}, Unchecked: true}
	input.ReadItems = func(table string, entry *pb.Group) (err error) {
		var items each.Items
		if entry.Array, err = r.readItems(path.Join(path.Dir(file), table), &items); err != nil {
			return err
		}
		entry.Items, err = items.Encode()
		return err
	}
	job, err := input.Job()
	if err != nil {
		p.err = err
		return nil
	}
	p.require("file", len(job.After) == 0, `%s names jobs to come after: put their ids here, as after = "1"`, name)
	return job
}

func (r *reader) readItems(table string, items *each.Items) (indices []*pb.IndexRange, _ error) {
	name, data, err := r.read(table)
	if err != nil {
		return nil, err
	}
	// These are where the whole item and the user's columns start. With no column of its own, the item is the row.
	first, columns := 0, 0
	err = r.readTable(name, data, func(cells []string) error {
		if cells[0] == indexColumn {
			first = 1
		}
		if len(cells) == first {
			return fmt.Errorf("the heading must have the column %s, for the whole item, or columns of your own", itemColumn)
		}
		if columns = first; strings.TrimSpace(cells[first]) == itemColumn {
			columns++
		} else if first == 0 {
			return fmt.Errorf("the heading must start with the column %s or %s", indexColumn, itemColumn)
		}
		items.Columns = slices.Clone(cells[columns:])
		return nil
	}, func(_ int, cells []string) error {
		if first > 0 {
			index, err := strconv.ParseUint(cells[0], 10, 31)
			if err != nil || len(indices) > 0 && int64(index) <= indices[len(indices)-1].Last {
				return fmt.Errorf("the index %q must be a number above those before it", text.Shorten(cells[0], 40))
			}
			indices = spec.AppendIndex(indices, int64(index))
		}
		whole := cells[first]
		if columns == first {
			whole = each.JoinCells(cells[columns:])
		}
		items.Values, items.Rows = append(items.Values, whole), append(items.Rows, slices.Clone(cells[columns:]))
		return nil
	})
	if len(indices) > 0 && indices[len(indices)-1].Last == int64(len(items.Values)-1) {
		return nil, err
	}
	return indices, err
}

func (r *reader) readCluster(p *place, c *clusterEntry) *pb.JobSpec {
	job := &pb.JobSpec{Name: c.Name}
	p.fail("cluster", cluster.Request{
		Framework: c.Framework, Workers: c.Workers, MinWorkers: c.MinWorkers, Worker: p.resources(c.amount),
		Driver: text.Strings(p.texts("command", c.Command)), Pool: c.Pool, NoAuth: c.NoAuth,
		Time: p.time("time", c.Time), Timeout: p.time("timeout", c.Timeout),
	}.Fill(job))
	p.fail("cluster", origin.Complete(job))
	return job
}

func (r *reader) addPool(p *place, entry poolEntry) {
	pool := &pb.PoolSpec{
		Name: entry.Name, System: entry.On, Nodes: cmp.Or(entry.Nodes, 1), Resources: p.resources(entry.amount),
		TimeLimit: int64(p.time("time", entry.Time)), Idle: int64(p.time("idle", entry.Idle)),
		MinPilots: entry.MinPilots, MaxPilots: cmp.Or(entry.MaxPilots, 1), Setup: p.text("setup", entry.Setup), Check: p.text("check", entry.Check),
		Attributes: entry.Attr, NativeArguments: p.texts("arguments", entry.Arguments),
	}
	p.require("name", !slices.ContainsFunc(r.Pools, func(other *pb.PoolSpec) bool { return other.Name == pool.Name }), "an earlier pool has it too")
	p.fail("pool", spec.CheckPool(pool))
	r.Pools = append(r.Pools, pool)
}

func (r *reader) addPilot(p *place, entry pilotEntry) {
	checkID(p, entry.ID, r.Pilots, func(p Pilot) int { return p.ID })
	p.require("nodes", entry.Nodes >= 0 && entry.Nodes <= largestID, "%d is out of range", entry.Nodes)
	r.Pilots = append(r.Pilots, Pilot{
		entry.ID, entry.Nodes, entry.Pool, entry.On,
		p.instant("submitted", entry.Submitted, 0), p.instant("started", entry.Started, Never), p.instant("ended", entry.Ended, Never),
	})
}

func (r *reader) addNode(p *place, entry nodeEntry) {
	checkID(p, entry.ID, r.Nodes, func(n Node) int { return n.ID })
	offer := p.resources(entry.amount)
	p.fail("node", spec.CheckOffer(offer, entry.Attr))
	joined := p.instant("joined", entry.Joined, 0)
	r.Nodes = append(r.Nodes, Node{
		ID: entry.ID, Pilot: entry.Pilot, Name: entry.Name, Offer: resource.From(offer), Attributes: entry.Attr,
		Joined: joined, Left: max(joined, p.instant("left", entry.Left, joined)), Limit: p.time("time", entry.Time),
	})
}
