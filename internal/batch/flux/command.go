package flux

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/batch"
)

// uriVariable names the broker that commands talk to. Without it, they talk to the site's system instance.
const uriVariable = "FLUX_URI"

// program prefers the installation that has started this process, as a login shell may have taken that off PATH.
func program() string {
	for _, folder := range filepath.SplitList(os.Getenv("FLUX_EXEC_PATH")) {
		prefix, isInstallation := strings.CutSuffix(folder, "/libexec/flux/cmd")
		if path, err := exec.LookPath(prefix + "/bin/flux"); isInstallation && err == nil {
			return path
		}
	}
	return "flux"
}

// ask runs one of Flux's commands.
func ask(ctx context.Context, arguments ...string) (string, error) {
	return batch.Run(ctx, os.Environ(), "", append([]string{program()}, arguments...)...)
}

// askBriefly is ask for a short answer that a user is waiting for.
func askBriefly(ctx context.Context, arguments ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	out, err := ask(ctx, arguments...)
	return strings.TrimSpace(out), err
}

// plainID spells job ids in ASCII. Flux starts them with ƒ or with f, by the locale, and accepts both.
func plainID(id string) string { return strings.ReplaceAll(id, "ƒ", "f") }
