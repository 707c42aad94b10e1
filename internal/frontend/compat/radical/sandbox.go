package radical

import (
	_ "embed"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
)

const (
	scriptsFolder = "scripts"
	libraryName   = "library.sh"
)

//go:embed library.sh
var library string

// addSharedScripts adds the library, and the staging of the pilots, which all share one sandbox.
func (s *Session) addSharedScripts() {
	resource := "local.localhost"
	for _, field := range []string{"input_staging", "output_staging"} {
		out := newScript()
		for _, d := range s.pilots {
			d.check(pilotFields, refusedPilotFields)
			s.stageAll(out, d, field, pilotSandbox)
			resource = d.text("resource")
		}
		out.line("exit 0")
		s.scripts[field+".sh"] = out.String()
	}
	s.scripts[libraryName] = library + "\nexport RP_RESOURCE=" + text.ShellJoin(resource) + "\n"
}

// Describe writes all that tells this translation from another.
func (s *Session) Describe(out io.Writer) {
	for _, name := range slices.Sorted(maps.Keys(s.scripts)) {
		if name != libraryName {
			_, _ = fmt.Fprintf(out, "%q %q\n", name, s.scripts[name])
		}
	}
}

// Sandbox is the path of the pilot's sandbox, in the replay of that name. The jobs run there.
func (s *Session) Sandbox(replay string) string {
	return filepath.Join(s.clientDir, "radical.pilot.sandbox", replay, "pilot.0000")
}

// Prepare makes the sandbox, with the tasks' scripts and the pilots' inputs. It leaves one alone that is whole.
func (s *Session) Prepare(sandbox string) error {
	folder := filepath.Join(sandbox, scriptsFolder)
	doneFile := filepath.Join(folder, "prepared")
	if _, err := os.Stat(doneFile); err == nil {
		return nil
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return fmt.Errorf("cannot make the sandbox: %w", err)
	}
	for name, content := range s.scripts {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o666); err != nil {
			return err
		}
	}
	if err := stagePilots(sandbox, "input_staging"); err != nil {
		return err
	}
	return disk.Replace(doneFile, strings.NewReader(""), 0o644)
}

// Finish stages the pilots' outputs.
func (s *Session) Finish(sandbox string) error { return stagePilots(sandbox, "output_staging") }

func stagePilots(sandbox, field string) error {
	script := filepath.Join(sandbox, scriptsFolder, field+".sh")
	if output, err := exec.Command("bash", script).CombinedOutput(); err != nil {
		return fmt.Errorf("the pilot's %s has failed (%w): %s", field, err, strings.TrimSpace(string(output)))
	}
	return nil
}
