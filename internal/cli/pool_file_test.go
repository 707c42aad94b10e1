package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/view"
)

func TestPathsInASetupStartAtThePoolFile(t *testing.T) {
	folder := t.TempDir()
	for name, mode := range map[string]os.FileMode{"env.sh": 0o600, "run.sh": 0o700, "module": 0o700} {
		if err := os.WriteFile(filepath.Join(folder, name), nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	const others = `module load env.sh; source activate x; . ~/env.sh; . $HOME/env.sh; /opt/x; mkdir ./new; A=1`
	for source, want := range map[string]string{
		others:                                others,
		`source env.sh && . "./env.sh"`:       `source D/env.sh && . D/env.sh`,
		`run.sh; A=$(./run.sh) bash 'env.sh'`: `D/run.sh; A=$(D/run.sh) bash D/env.sh`,
		`[[ -f ./env.sh ]] && cat ./env.sh`:   `[[ -f D/env.sh ]] && cat D/env.sh`,
		`. ./env.sh; cd /opt/app; . ./env.sh`: `. D/env.sh; cd /opt/app; . ./env.sh`,
		`if (`:                                `if (`,
		`source lib/env.sh`:                   "there is no script D/lib/env.sh",
		`./env.sh`:                            "D/env.sh is not executable",
	} {
		got, err := anchorPaths(source, folder)
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ":")
		}
		if got = strings.ReplaceAll(got, folder, "D"); got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

// A flag that changedPoolKeys does not know would be taken for unchanged.
func TestAnEditOfAnyPoolKeyIsSeen(t *testing.T) {
	poolFlags(&view.PoolSpec{}).VisitAll(func(flag *pflag.Flag) {
		var pool view.PoolSpec
		for _, value := range []string{"2", "2h", "a=2"} {
			if setPoolKey(&pool, flag.Name, value) == nil {
				break
			}
		}
		if got := changedPoolKeys(view.PoolSpec{}, pool); len(got) != 1 || got[0] != flag.Name {
			t.Errorf("%s: got %q", flag.Name, got)
		}
	})
}
