//go:build lab

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// virtualEnvironments returns a maker of new ones, each with the package and the libraries of one of software.sh's
// folders.
func virtualEnvironments(t *testing.T) (python func(software string) string) {
	root, err := os.MkdirTemp(os.Getenv("LAB_DIR"), "python-")
	if err != nil {
		t.Fatal(err)
	}
	run := func(words ...string) {
		if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", words, err, out)
		}
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	run("chmod", "755", root)
	run(softwareDir("dask")+"/bin/python", "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", root,
		"../../python")
	wheels, _ := filepath.Glob(root + "/*.whl")
	return func(software string) string {
		dir := filepath.Join(root, software)
		if _, err := os.Stat(dir); err != nil {
			run(softwareDir(software)+"/bin/python", "-m", "venv", "--system-site-packages", dir)
			run(dir+"/bin/pip", "install", "--quiet", wheels[0])
		}
		return dir + "/bin/python"
	}
}

func TestEachPythonExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/python.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```python\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(examples) < 7 {
		t.Fatal("only", len(examples), "examples were found")
	}
	pythonOf := virtualEnvironments(t)
	for number, example := range examples {
		software := "dask"
		marks := map[string]string{
			"import tensorflow": "tensorflow", "pyspark": "spark4", "joblib": "ray", "import ray": "ray",
		}
		for mark, name := range marks {
			if strings.Contains(example[1], mark) {
				software = name
			}
		}
		python := pythonOf(software)
		t.Run(fmt.Sprint(number+1, " ", software), func(t *testing.T) {
			u := using(software, onHead(t))
			u.Write("example.py", example[1])
			u.Run(python, "example.py")
			u = u.With("MUSTER_WORKSPACE=" + u.Path("on slurm"))
			if strings.Contains(example[1], "add_pool") {
				u.With("BATCH_SYSTEM=slurm").Run(python, "example.py")
			} else {
				u.Run("salloc", "-N3", "--exclusive", "--mem=0", python, "example.py")
			}
			if nodes := nodesUsed(u, "1"); !strings.HasPrefix(nodes[len(nodes)-1], "node") {
				t.Errorf("it ran on %q", nodes)
			}
		})
	}

	t.Run("with no shared file system", func(t *testing.T) {
		python := pythonOf("dask")
		u := unshared(using("dask", onHead(t)))
		hidden := filepath.Dir(filepath.Dir(python))
		asRoot("node1", u).Run("mount", "-t", "tmpfs", "-o", "mode=0", "hidden", hidden)
		t.Cleanup(func() { asRoot("node1", u).Run("umount", "--lazy", hidden) })
		u.Write("model.py", `import socket, muster
@muster.remote_class
class Model:
    def __init__(self):
        with open('made', 'w') as made: made.write('there')
    def where(self): return socket.gethostname(), open('data').read()
`)
		u.Write("data", "carried")
		u.Write("main.py", `import muster, model
muster.Client(files=['data']).add_pool('far', on='ssh', arguments=['node1'])
print(*model.Model().where())
`)
		u.Equal(u.Run(python, "main.py"), "node1 carried\n")
		u.Equal(u.Read("made"), "there")
	})

	t.Run("large values with no shared file system", func(t *testing.T) {
		python := pythonOf("dask")
		u := unshared(using("dask", onHead(t)))
		u.Write("main.py", `import muster, os, socket
muster.Client().add_pool('far', on='ssh', arguments=['node1'])
data = os.urandom(30 << 20)
with muster.Executor() as executor:
    twice = executor.submit(lambda a, b: a + b, executor.put(data), data)
    print(executor.submit(lambda a: (socket.gethostname(), len(a) >> 20), twice).result(), twice.result() == data * 2)
`)
		u.Equal(u.Run(python, "main.py"), "('node1', 60) True\n")
	})

	t.Run("scikit-learn", func(t *testing.T) {
		u := using("ray", onHead(t))
		bring(u, "grid_search.py")
		u.Equal(u.Run("salloc", "-N3", pythonOf("ray"), "grid_search.py"), "{'C': 1, 'gamma': 0.001} [1, 2, 3]\n")
	})
}
