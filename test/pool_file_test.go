package test

import (
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func poolsByName(u *harness.User) map[string]client.Pool {
	pools := map[string]client.Pool{}
	for _, pool := range harness.List[client.Pool](u, "pools") {
		pools[pool.Name] = pool
	}
	return pools
}

func TestTheManualsPoolFile(t *testing.T) {
	u := harness.New(t)
	u.Write("the lab/site.toml", exampleIn(u, "site.toml", "pools.md"))
	setup, err := os.ReadFile("../examples/site-setup.sh")
	u.Check(err)
	u.Write("the lab/site-setup.sh", string(setup))
	// Nothing here may reach a real Slurm.
	u.Write("bin/sbatch", "#!/bin/sh\nexit 1\n")

	preview := u.Muster("pool", "add", "-f", "the lab/site.toml", "--dry-run", "gpu")
	u.Contains(preview, "# pool gpu", "--account=lab", "--partition=gpu")
	u.NotContains(preview, "--partition=main")

	u.Muster("up")
	u.Muster("pool", "add", "-f", "the lab/site.toml", "--max-pilots", "2", "--", "--qos=low")
	pools := poolsByName(u)
	u.Equal(pools["cpu"].TimeSeconds, 12*3600.0)
	u.Equal(pools["gpu"].TimeSeconds, 4*3600.0)
	u.Equal(pools["gpu"].MaxPilots, 2)
	u.Equal(pools["gpu"].Attributes, map[string]string{"gpu_model": "a100"})
	u.Equal(pools["gpu"].NativeArguments, []string{"--account=lab", "--partition=gpu", "--qos=low"})
	u.Equal(pools["cpu"].Setup, "source '"+u.Path("the lab/site-setup.sh")+"'")
}

func TestAPoolFilesScriptsLieBesideIt(t *testing.T) {
	u := harness.New(t)
	u.Write("lab/site.toml", "[[pool]]\nname='a'\non='local'\ncpus=1\nsetup='source env.sh'\ncheck='bin/check'\n")
	u.Write("lab/env.sh", "export FROM=lab\n")
	u.Write("lab/bin/check", "#!/bin/sh\ntouch "+u.Path("checked")+"\n")
	u.Write("env.sh", "export FROM=home\n")
	u.Check(os.Symlink("lab/site.toml", u.Path("link.toml")))
	u.Muster("up")
	u.Muster("pool", "add", "-f", "link.toml")
	u.Equal(u.Muster("run", "printenv", "FROM"), "lab\n")
	u.Run("test", "-e", "checked")
}

func TestAddingAPoolFileAgainAppliesItsEdits(t *testing.T) {
	u := harness.New(t)
	const site = "on='local'\n[[pool]]\nname='a'\ncpus=1\n[[pool]]\nname='b'\ncpus=2\nidle='1m'\n"
	add := func(words ...string) *harness.Command {
		return u.Start(append([]string{"muster", "pool", "add", "-f", "site.toml"}, words...)...)
	}
	u.Write("site.toml", site)
	u.Muster("up")
	add("b").Expect(0, "pool b: added")
	u.Equal(len(poolsByName(u)), 1)
	add().Expect(0, "pool a: added", "pool b: unchanged")
	add("bb").Expect(2, `site.toml has no pool "bb"; did you mean "b"?`)

	u.Muster("pool", "pause", "b")
	u.Write("site.toml", strings.Replace(site, "cpus=2\nidle='1m'", "cpus=3", 1))
	add().Expect(0, "pool a: unchanged", "pool b: changed cpus, idle")
	b := poolsByName(u)["b"]
	u.Equal([]any{b.CPUs, b.IdleSeconds, b.Paused}, []any{3.0, 300.0, true})
}

func TestAFaultyPoolFileAddsNothing(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	const good = "[[pool]]\nname='good'\non='local'\n[[pool]]\n"
	for _, test := range [][2]string{
		{good + "name='b'\nmax-pilot=2\n", `site.toml:6: max-pilot: it is not a key`},
		{good + "name='b'\nmax-pilot=2\n", `did you mean "max-pilots"?`},
		{good + "name='b'\npartition='gpu'\n", `arguments = [`},
		{"memory='4G'\n" + good, `site.toml:1: memory:`},
		{"\n[[pools]]\nname='a'\n", `site.toml:2: pools:`},
		{"[pool]\nname='a'\n", `site.toml:1: list the pools under [[pool]] headings`},
		{"", `list the pools under [[pool]] headings`},
		{good + "on='local'\n", `site.toml:4: the pool needs a name`},
		{good + "name='good'\n", `site.toml:5: there are two pools named "good"`},
		{good + "name='b'\n", `site.toml:4: pool "b": name the batch system`},
		{good + "name='b'\ntime=12\n", `site.toml:6: time: the time "12" is ambiguous`},
		{good + "name='b'\narguments='-q long'\n", `site.toml:6: arguments: it must be a list`},
		{good + "name='b'\nmax_pilots=1\nmax-pilots=2\n", `are one key`},
		{good + "name='b'\non='local'\nsetup='source ./gone.sh'\n", `site.toml:7: setup: there is no script`},
	} {
		u.Write("site.toml", test[0])
		u.Start("muster", "pool", "add", "-f", "site.toml").Expect(2, test[1])
		u.Equal(len(poolsByName(u)), 0)
	}
}

func TestAPoolThatTheServerRefusesUndoesTheOthers(t *testing.T) {
	u := harness.New(t)
	u.Write("site.toml", "[[pool]]\nname='a'\non='local'\n[[pool]]\nname='b'\non='pbs'\ntime='1h'\n")
	// Only the command finds it, and so the server refuses that pool after it has taken the first.
	u.Write("bin/qsub", "#!/bin/sh\nexit 1\n")
	u.With("PATH="+u.Path("nothing")).Run(harness.Binary, "up")
	u.Start("muster", "pool", "add", "-f", "site.toml").Expect(2, `pool "b": the server cannot find qsub`)
	u.Equal(len(poolsByName(u)), 0)
}
