package fuzz

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/cgroup"
)

func write(t testing.TB, path, content string) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}

// batchSeeds has a usual answer and listing for each batch system.
var batchSeeds = []struct{ system, answer, listing string }{
	{
		system: "slurm",
		answer: "7|PENDING|PartitionTimeLimit|main|tag\nJobId=7 TimeLimit=1-00:00:00 RunTime=00:01:00 MinMemoryCPU=2G\n",
	},
	{
		system: "pbs",
		answer: "Job Id: 7\n    Job_Name = tag\n    job_state = R\n    Resource_List.walltime = 01:00:00\n" +
			"    exec_host = localhost/0+b/0\n    exec_vnode = (localhost:ncpus=2:mem=4gb)+(b:nc\n\tpus=1)\n",
		listing: "localhost\nb\n",
	},
	{
		system:  "cobalt",
		answer:  "JobID State JobName\n=====\n7 running tag\n",
		listing: "localhost\nb\n",
	},
	{
		system: "gridengine",
		answer: "<job_info><queue_info><job_list><JB_job_number>7</JB_job_number><JB_name>tag</JB_name>" +
			"<state>Eqw</state></job_list></queue_info><CE_name>h_rt</CE_name><CE_doubleval>60</CE_doubleval>" +
			"<JAT_start_time>1700000000</JAT_start_time></job_info>",
		listing: "localhost 2 q\nb 1 q\n",
	},
	{
		system:  "htcondor",
		answer:  `[{"ClusterId":7,"JobStatus":5,"HoldReason":"why","MusterPilot":"tag"}]`,
		listing: "Cpus = 2\nMemory = 2048\nGLIDEIN_ToDie = 1700000000\n",
	},
	{
		system: "kubernetes",
		answer: `{"items":[{"metadata":{"name":"tag"},` +
			`"status":{"phase":"Pending","containerStatuses":[{"state":{"waiting":{"reason":"x"}}}]}}]}`,
	},
	{
		system: "flux",
		answer: `{"jobs":[{"jobid":"ƒ7","name":"tag","status":"SCHED","urgency":0}],` +
			`"execution":{"R_lite":[{"rank":"0-1,7","children":{"core":"0-3","gpu":"1"}}],"expiration":1700000000.5}}`,
	},
	{
		system:  "lsf",
		answer:  "7|0|PEND|-|Not enough job slot(s): 1 host;|tag\n",
		listing: "localhost\nlocalhost\nb\n",
	},
	{
		system:  "lsf",
		answer:  "60.0/b|12 second(s)|0:59 L\n",
		listing: "localhost\n",
	},
}

// Each of a batch system's commands prints the answer, and each of its files holds the listing.
func FuzzBatchAnswers(f *testing.F) {
	for i, seed := range batchSeeds {
		f.Add(uint8(i), seed.answer, seed.listing)
	}
	dir := f.TempDir()
	for _, command := range []string{"squeue", "scontrol", "qstat", "condor_q", "kubectl", "bjobs"} {
		write(f, filepath.Join(dir, command), "#!/bin/sh\nexec /bin/cat \"${0%/*}/answer\"\n")
	}
	write(f, filepath.Join(dir, "flux"), "#!/bin/sh\n[ $1 = getattr ] && echo 7 || exec /bin/cat \"${0%/*}/answer\"\n")
	f.Setenv("PATH", dir)
	for _, variable := range []string{
		"SLURM_JOB_ID", "SLURM_CPUS_ON_NODE", "PBS_JOBID", "JOB_ID", "SGE_JOB_SPOOL_DIR", "FLUX_URI", "LSB_JOBID",
	} {
		f.Setenv(variable, "7")
	}
	for _, variable := range []string{
		"PBS_NODEFILE", "COBALT_NODEFILE", "PE_HOSTFILE", "_CONDOR_MACHINE_AD", "_CONDOR_JOB_AD", "LSB_DJOB_HOSTFILE",
	} {
		f.Setenv(variable, filepath.Join(dir, "listing"))
	}
	f.Fuzz(func(t *testing.T, choice uint8, answer, listing string) {
		write(t, filepath.Join(dir, "answer"), answer)
		write(t, filepath.Join(dir, "listing"), listing)
		system, err := systems.Named(batchSeeds[int(choice)%len(batchSeeds)].system)
		if err != nil {
			t.Fatal(err)
		}
		job := batch.Job{ID: "7", Tag: "tag", Pool: &pb.PoolSpec{}, Files: batch.Files{Log: filepath.Join(dir, "log")}}
		if statuses, err := system.Query(t.Context(), []batch.Job{job}); err == nil && len(statuses) != 1 {
			t.Fatal(statuses)
		}
		if allocator, allocates := system.(batch.Allocator); allocates {
			allocation := allocator.Current()
			allocation.Here(t.Context())
			launchers, err := allocation.Spread(t.Context(), []string{"muster", "agent"})
			if err == nil && len(launchers) == 0 {
				t.Fatal("no node, and no error")
			}
		}
	})
}

func FuzzCgroups(f *testing.F) {
	f.Add("0::/a\n", "1 1 0:1 / /cg rw - cgroup2 none rw\n", "50000 100000")
	f.Add("3:cpu,memory:/x/a\n", "1 1 0:1 /x /cg rw - cgroup none rw,cpu,memory\n", "2147483648")
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, membership, mounts, limit string) {
		for name, content := range map[string]string{
			"proc/self/cgroup":         membership,
			"proc/self/mountinfo":      mounts,
			"cg/a/cpu.max":             limit,
			"cg/memory.limit_in_bytes": limit,
		} {
			write(t, filepath.Join(root, name), content)
		}
		if cpus, memory := cgroup.Limits(root); cpus < 0 || memory < 0 {
			t.Fatal(cpus, memory)
		}
	})
}
