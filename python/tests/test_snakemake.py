"""The executor plugin, under the real Snakemake."""

import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from conftest import TIMEOUT_S
from snakemake_executor_plugin_muster._resources import ResourceError, flags_for

SNAKEFILE = Path(__file__).parents[2] / "test/workloads/snakemake/Snakefile"


def start(*words):
    command = [sys.executable, "-m", "snakemake", "-s", SNAKEFILE, "--executor", "muster", "--jobs", "100", *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(process, code):
    output, _ = process.communicate(timeout=2 * TIMEOUT_S)
    assert process.returncode == code, output
    return output


def test_a_workflow_runs_with_no_server_and_keeps_braces_and_secrets(user, monkeypatch):
    token = uuid.uuid4().hex
    monkeypatch.setenv("TOKEN", token)
    targets = ["total.txt", "surroundings.txt", "numbers/{index}.txt"]
    finish(start(*targets, "--config", "samples=2", "--envvars", "TOKEN", "--directory", "work dir"), 0)
    folder = user.home / "work dir"
    assert (folder / "total.txt").read_text() == "1\n"
    assert (folder / "numbers/{index}.txt").read_text() == "{index}\n"
    variable, command_lines = (folder / "surroundings.txt").read_bytes().decode(errors="replace").split("\n", 1)
    assert variable == token
    assert "--target-jobs" in command_lines and token not in command_lines
    jobs = user.list("jobs")
    assert [job["state"] for job in jobs] == ["succeeded"] * 6
    assert token not in "".join(user.muster("show", str(job["id"]), "--json") for job in jobs)


def test_each_failure_has_its_cause_and_its_log(user):
    requests = ["--set-resources", "number:gpu=64", "surroundings:nodes=2"]
    output = finish(start("broken", "numbers/1.txt", "surroundings", "--keep-going", *requests), 1)
    assert ": exit code 1\n" in output and "        the reference is missing\n" in output
    (log,) = (user.home / ".snakemake/muster_logs").iterdir()
    assert str(log) in output and "the reference is missing" in log.read_text()
    assert not (user.home / "broken.txt").exists()
    assert "muster cannot run the job: no node or pool can hold the task" in output
    assert "muster cannot run the job: it asks for 2 nodes" in output


def test_a_job_that_runs_out_of_memory_is_retried_with_more(user):
    output = finish(start("hungry", "--retries", "1"), 0)
    assert "out of memory: limit 250 MiB" in output
    assert (user.home / "hungry.txt").read_text() == "1000\n"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_jobs_end_with_snakemake_and_others_go_on(user, ending):
    user.muster("up", "--here", "--cpus", "2")
    user.muster("submit", "--", "sleep", "3600")
    snakemake = start("endless/a.txt", "endless/b.txt")
    user.until(lambda: list(user.home.glob("started-*")))
    os.kill(snakemake.pid, ending)
    # Its muster process shares the output, so this also waits for that.
    finish(snakemake, 1 if ending == signal.SIGINT else -ending)
    assert [job["state"] for job in user.list("jobs")] == ["running", "cancelled", "cancelled"]


def test_a_partition_picks_its_pool_even_if_the_runtime_is_longer(user):
    user.muster("up")
    for name in ("first", "short"):
        user.muster("pool", "add", name, "--on", "local", "--cpus", "1", "--time", "10m")
    finish(start("numbers/1.txt", "--set-resources", "number:slurm_partition=short", "number:runtime=600"), 0)
    assert {pilot["pool"] for pilot in user.list("pilots")} == {"short"}
    assert user.list("show", "1")[0]["request"]["time_seconds"] == 36000


MPI = {"mpi": True, "own_mpiexec": True}


@pytest.mark.parametrize(
    ("resources", "flags"),
    [
        ({"mem_mb": 1000, "runtime": 90, "slurm_account": "a"}, {"cpus": 2, "mem": "1000M", "time": "90m"}),
        ({"cpus_per_task": 3, "tasks": 2, "mem_mb": 1, "mem_mb_per_cpu": 100}, {"cpus": 6, "mem": "600M"}),
        ({"gpu": 2, "cpus_per_gpu": 4}, {"cpus": 8, "gpus": 2}),
        ({"gres": "gpu:a100:2,scratch:1K"}, {"cpus": 2, "gpus": 2, "resource": {"scratch": 1024}}),
        ({"slurm_extra": "'--gres=gpu:3 --qos=x'"}, {"cpus": 2, "gpus": 3}),
        ({"slurm_extra": "--gpus v100:2"}, {"cpus": 2, "gpus": 2}),
        ({"slurm_partition": "long,big"}, {"cpus": 2, "pool": "big"}),
        ({"slurm_partition": "long", "muster_require": "fast"}, {"cpus": 2, "require": "fast"}),
        (
            {"mpi": "mpiexec", "nodes": 2, "tasks_per_node": 3, "mem_mb": 900, "gres": "gpu"},
            {**MPI, "ranks": 6, "nodes": 2, "cpus": 2, "mem": "300M", "gpus": 0.333},
        ),
    ],
)
def test_resources_become_flags(resources, flags):
    found = flags_for(2, resources, {"big"}, print)
    assert {name: value for name, value in found.items() if value is not None} == flags


@pytest.mark.parametrize(
    "resources",
    [{"mpi": "srun -v", "tasks": 2}, {"gpu": "many"}, {"gres": "gpu::"}, {"mpi": "mpiexec", "tasks": 2, "gpu": 3}],
)
def test_resources_that_cannot_be_honoured_are_refused(resources):
    with pytest.raises(ResourceError):
        flags_for(1, resources, (), print)
