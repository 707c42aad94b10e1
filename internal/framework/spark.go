package framework

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

func init() { register("spark", spark{}) }

// spark is a standalone cluster. It starts the classes directly, as pip's pyspark lacks the scripts that do.
type spark struct{}

// minExecutorMiB is a little over what an executor refuses to start with.
const minExecutorMiB = 512

func (spark) Memory() (head, driver, worker int64) { return 512, 1536, minExecutorMiB }

func (spark) NewSecret() ([]byte, error) { return []byte(rand.Text() + rand.Text()), nil }

// daemon returns the command of a master or a worker. required are settings that the user's cannot replace.
func (s spark) daemon(l Location, required, class string, words ...string) (Command, error) {
	home, err := sparkHome()
	if err != nil {
		return Command{}, err
	}
	userFolder, _, err := userConf(home)
	if err != nil {
		return Command{}, err
	}
	if err := checkJava(userFolder); err != nil {
		return Command{}, err
	}
	plainPort := l.SparePort
	if len(l.Secret) > 0 {
		required += property("spark.ssl.standalone.port", l.SparePort)
		plainPort = "0"
	}
	// Neither the REST port nor the pages' buttons ask for the secret.
	required += property("spark.master.rest.enabled", "false")
	required += property("spark.ui.killEnabled", "false")
	env, err := s.configure(l, home, "", required)
	start := []string{
		home + "/bin/spark-class", "org.apache.spark.deploy." + class,
		"--host", l.Address, "--port", l.Port, "--webui-port", plainPort,
	}
	return Command{Words: append(start, words...), Env: append(env, "TMPDIR="+l.Folder)}, err
}

func (s spark) Head(l Location) (Command, *pb.ClusterNotice, error) {
	l.Head = &pb.ClusterNotice{Address: l.url("spark", l.Port), Dashboard: l.dashboard()}
	// With retries it would move to the next port, where nobody looks for it.
	command, err := s.daemon(l, property("spark.port.maxRetries", "0"), "master.Master")
	return command, l.Head, err
}

func (s spark) Worker(l Location) (Command, error) {
	return s.daemon(l, "", "worker.Worker",
		"--cores", fmt.Sprint(l.Cores), "--memory", fmt.Sprintf("%dm", l.MemoryMiB),
		"--work-dir", filepath.Join(l.Folder, "work"), l.Head.Address)
}

// Client works without Spark too: the command may bring its own.
func (s spark) Client(l Location) ([]string, error) {
	home, _ := sparkHome()
	_, userDefaults, _ := userConf(home)
	suggested := ""
	// Spark's own default of 1g wastes a large worker, and waits for ever on a small one. A quarter is left for Python
	// and for Java itself.
	if smallest := l.Head.LeastMemoryMib; smallest > 0 {
		heap := max(smallest*3/4, min(smallest, minExecutorMiB))
		if hasProperty(userDefaults, "spark.executor.cores") {
			heap = min(heap, 1024)
		}
		suggested = property("spark.executor.memory", fmt.Sprintf("%dm", heap))
	}
	if l.Scratch && !strings.ContainsAny(l.Folder, `"\`) {
		suggested += property("spark.driver.defaultJavaOptions", `-Djava.io.tmpdir="`+l.Folder+`"`)
	}
	env, err := s.configure(l, home, suggested, "")
	if !isOnPath("spark-submit") && home != "" {
		env = append(env, "PATH="+os.Getenv("PATH")+":"+home+"/bin")
	}
	return env, err
}

func (spark) Survey(ctx context.Context, l Location, pages Pages) (workers int, leastMemoryMiB int64, err error) {
	var master struct {
		Status  string
		Workers []struct {
			State  string
			Memory int64
		}
	}
	if err := pages.getJSON(ctx, l.Head.Dashboard+"/json/", &master); err != nil {
		return 0, 0, err
	}
	for _, worker := range master.Workers {
		if worker.State != "ALIVE" {
			continue
		}
		workers++
		if leastMemoryMiB == 0 || worker.Memory < leastMemoryMiB {
			leastMemoryMiB = worker.Memory
		}
	}
	if master.Status != "ALIVE" {
		err = fmt.Errorf("the master is %s", master.Status)
	}
	return workers, leastMemoryMiB, err
}
