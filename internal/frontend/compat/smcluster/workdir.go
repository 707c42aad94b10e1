package smcluster

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// What a WORKDIR holds.
const (
	masterFile = "spark_master"
	doneFile   = "done"
	clientFile = "client.env"
	// privateFolder has a workspace for each startup, the clients' settings, and joinFile.
	privateFolder = "muster"
	// joinFile holds the running master's pb.ClusterView, with its secret.
	joinFile = "master"
)

// Workdir is the absolute path of a WORKDIR.
type Workdir string

func (w Workdir) file(names ...string) string {
	return filepath.Join(string(w), filepath.Join(names...))
}

// ClientFile is what a client outside sources.
func (w Workdir) ClientFile() string { return w.file(clientFile) }

// liveMaster returns nil unless the folder names a master that answers.
func (w Workdir) liveMaster() *pb.ClusterView {
	content, _ := os.ReadFile(w.file(masterFile))
	address := strings.TrimSpace(string(content))
	if !strings.HasPrefix(address, "spark://") || !cluster.Answers(address) {
		return nil
	}
	view := &pb.ClusterView{}
	stored, _ := os.ReadFile(w.file(privateFolder, joinFile))
	startedByMuster := proto.Unmarshal(stored, view) == nil && view.Notice.GetAddress() == address
	if !startedByMuster {
		return &pb.ClusterView{Notice: &pb.ClusterNotice{Address: address}}
	}
	// The usual port may have gone to another cluster since this one ended, but hardly its pages' port too.
	if !cluster.Answers(view.Notice.Dashboard) {
		return nil
	}
	return view
}

// Begin clears what an earlier run has left, and returns a new workspace, which is listed under the allocation.
func (w Workdir) Begin(allocation string, joining bool) (workspace.Dir, error) {
	stale := []string{doneFile}
	if !joining {
		stale = append(stale, masterFile, clientFile)
	}
	for _, name := range stale {
		if err := os.Remove(w.file(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	dir := workspace.NewIn(w.file(privateFolder))
	if err := dir.Create(); err != nil {
		return "", err
	}
	// If this fails, as it does without a home folder, shutdown only needs to be told the WORKDIR.
	_ = addToList(allocation, dir)
	return dir, nil
}

func addToList(allocation string, dir workspace.Dir) error {
	list, err := listOf(allocation)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(list, 0o700); err != nil {
		return err
	}
	return os.Symlink(string(dir), filepath.Join(list, filepath.Base(string(dir))))
}

// listOf returns the folder that has a link to each workspace of an allocation.
func listOf(allocation string) (string, error) {
	return workspace.UnderHome(filepath.Join("sm_cluster", url.PathEscape(allocation)))
}

// Unlist undoes Begin's entry.
func Unlist(allocation string, dir workspace.Dir) {
	if list, err := listOf(allocation); err == nil {
		_ = os.Remove(filepath.Join(list, filepath.Base(string(dir))))
		_ = os.Remove(list)
	}
}

// Workspaces lists those of the startups in a WORKDIR or, with none named, in the allocation.
func Workspaces(workdir, allocation string) (dirs []workspace.Dir) {
	list, _ := listOf(allocation)
	if workdir != "" {
		list = filepath.Join(workdir, privateFolder)
	}
	entries, _ := os.ReadDir(list)
	for _, entry := range entries {
		path, err := filepath.EvalSymlinks(filepath.Join(list, entry.Name()))
		if err != nil {
			continue
		}
		path, _ = filepath.Abs(path)
		if workspace.Dir(path).Exists() {
			dirs = append(dirs, workspace.Dir(path))
		}
	}
	return dirs
}

// Publish tells clients and other allocations of a cluster that is ready. The address comes last, as they wait for it.
func (s *Startup) Publish(view *pb.ClusterView) error {
	// Clients get the Spark, and the settings, that ENVIRONMENT has chosen.
	for _, name := range []string{"SPARK_HOME", "SPARK_CONF_DIR"} {
		_ = os.Setenv(name, s.settings[name])
	}
	env, err := cluster.ClientEnv(view, s.file(privateFolder), false)
	if err != nil {
		return err
	}
	if java := s.settings["JAVA_HOME"]; java != "" {
		env = append(env, "JAVA_HOME="+java)
	}
	env = append(env, "PYSPARK_MASTER="+view.Notice.Address)
	stored, err := proto.Marshal(&pb.ClusterView{Notice: view.Notice, Secret: view.Secret})
	if err != nil {
		return err
	}
	if err := disk.Replace(s.file(privateFolder, joinFile), bytes.NewReader(stored), 0o600); err != nil {
		return err
	}
	if err := disk.Replace(s.ClientFile(), strings.NewReader(text.Exports(env)), 0o600); err != nil {
		return err
	}
	return disk.Replace(s.file(masterFile), strings.NewReader(view.Notice.Address+"\n"), 0o644)
}

// Done records an exit code.
func (w Workdir) Done(code int) error {
	return disk.Replace(w.file(doneFile), strings.NewReader(fmt.Sprintln(code)), 0o644)
}
