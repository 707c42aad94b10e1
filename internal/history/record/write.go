package record

import (
	"bufio"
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
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Write makes a record in a folder that is new or empty. If it fails, it leaves no files.
func (r *Record) Write(dir string) error {
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty: name a new folder", dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := r.writeFiles(dir); err != nil {
		for _, name := range []string{jobsFolder, attemptsFile, ManifestFile} {
			_ = os.RemoveAll(filepath.Join(dir, name))
		}
		return err
	}
	return nil
}

// writeFiles writes the manifest last, so that a part of a record is never taken for the whole.
func (r *Record) writeFiles(dir string) error {
	fileMode, folderMode := fs.FileMode(0o666), fs.FileMode(0o777)
	if r.MayHoldSecrets() {
		fileMode, folderMode = 0o600, 0o700
	}
	// The folders above the record are not made private with it.
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(dir)), 0o777); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(dir, jobsFolder), folderMode); err != nil {
		return err
	}
	for _, job := range r.Jobs {
		// A cluster has no job file: its entry in the manifest says all.
		if job.Spec.Cluster != nil {
			continue
		}
		if err := writeJob(dir, job, fileMode); err != nil {
			return err
		}
	}
	if err := r.writeAttemptsFile(dir, fileMode); err != nil {
		return err
	}
	return r.writeManifest(dir, fileMode)
}

func (r *Record) writeAttemptsFile(dir string, mode fs.FileMode) error {
	file, err := os.OpenFile(filepath.Join(dir, attemptsFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	r.writeAttempts(out)
	if err := out.Flush(); err != nil {
		_ = file.Close()
		return err
	}
	return file.Close()
}

func (r *Record) writeManifest(dir string, mode fs.FileMode) error {
	const comment = "# A record, for `muster replay`. Bare times are seconds since it began.\n"
	data, err := toml.Marshal(r.manifest())
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ManifestFile), append([]byte(comment), data...), mode)
}

// jobFile is the path of a job's file within the record.
func jobFile(job *Job) string { return fmt.Sprintf("%s/%d.toml", jobsFolder, job.ID) }

func writeJob(dir string, job *Job, mode fs.FileMode) error {
	itemsFile := func(entry int) string { return fmt.Sprintf("%d-items-%d.tsv", job.ID, entry+1) }
	for number, entry := range job.Spec.Groups {
		if entry.Items == nil {
			continue
		}
		path := filepath.Join(dir, jobsFolder, itemsFile(number))
		if err := os.WriteFile(path, itemsTable(entry), mode); err != nil {
			return err
		}
	}
	content, err := jobinput.Format(job.Spec, itemsFile)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, jobFile(job)), content, mode)
}

// MayHoldSecrets reports whether the record has variables' values, a pool's scripts or a password in a command.
func (r *Record) MayHoldSecrets() bool {
	for _, job := range r.Jobs {
		// A script that sends a notice has its address, which is often a key.
		if len(job.Spec.OnFinish) > 0 || slices.ContainsFunc(job.Retries, Retry.setsVariables) {
			return true
		}
		for _, group := range job.Spec.Groups {
			if slices.ContainsFunc(spec.Templates(group.Template), processMayHoldSecrets) {
				return true
			}
		}
	}
	return slices.ContainsFunc(r.Pools, poolMayHoldSecrets)
}

func processMayHoldSecrets(process *pb.Template) bool {
	command := text.Strings(process.Command)
	hasPassword := !slices.Equal(secret.MaskWords(command), command)
	return hasPassword || len(process.Env) > 0
}

func poolMayHoldSecrets(pool *pb.PoolSpec) bool {
	return len(pool.Setup) > 0 || len(pool.Check) > 0 || len(pool.NativeArguments) > 0
}
