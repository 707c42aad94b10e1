import concurrent.futures
import os
import re
import signal
from datetime import timedelta
from pathlib import Path

import pytest

import muster

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
NEEDS_FRAMEWORK = re.compile("import (tensorflow|distributed|ray)|pyspark")


@pytest.mark.parametrize("example", [example for example in EXAMPLES if not NEEDS_FRAMEWORK.search(example)])
def test_an_example_that_needs_no_framework(user, example):
    script = user.script(example, env={**os.environ, "MUSTER_WORKSPACE": ""})
    script.communicate()
    assert script.returncode == 0
    user.until(lambda: not user.processes())


def test_results_come_as_tasks_end(client):
    script = "test {index} != 1 || until test -e go; do sleep 0.02; done; exit $(({index} == 2))"
    job = client.submit(script, array=[1, 2, 5])
    results = job.results()
    first_two = [next(results), next(results)]
    assert sorted((r.index, r.state, r.exit_code) for r in first_two) == [(2, "failed", 1), (5, "succeeded", 0)]
    with pytest.raises(TimeoutError):
        job.wait(timeout=0)
    Path("go").touch()
    assert [result.index for result in results] == [1]
    assert job.wait() == client.job("last").state == "failed"


def test_many_results_come_once_each(client):
    first = client.submit(["sleep", "999"])
    job = client.submit(["true"], array=range(9000), after=first)
    first.cancel()
    assert sorted(result.index for result in job.results()) == list(range(9000))


def test_text_stays_text(client, monkeypatch):
    odd = "it's $(x) \udcff"
    Path("later").mkdir()
    monkeypatch.chdir("later")
    monkeypatch.setenv("LATE", odd)
    script = 'printf "%s|" {} "$A" "$LATE" > out; echo e >&2'
    job = client.submit(script, each=[odd], env={"A": odd}, time=timedelta(minutes=1))
    assert (job.wait(), job.logs(stderr=True)) == ("succeeded", "e\n")
    assert Path("out").read_bytes() == os.fsencode(odd + "|") * 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"cpu": 1}, 'did you mean "cpus"'),
        ({"time": 90}, "ambiguous"),
        ({"each": "file"}, "items themselves"),
        ({"gpus": 99}, "can hold"),
    ],
)
def test_a_wrong_job_is_refused_with_its_cause(user, flags, cause):
    with muster.Client() as client, pytest.raises(muster.InvalidError, match=cause):
        client.submit(["true"], **flags)


def test_it_rides_out_a_restart(user, client):
    job = client.submit("touch started; until test -e go; do sleep 0.02; done; echo done")
    user.until(Path("started").exists)
    user.kill_server()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        waiting = threads.submit(lambda: list(job.results()))
        submitting = threads.submit(client.submit, ["true"])
        Path("go").touch()
        user.muster("up")
        assert [result.attempts for result in waiting.result()] == [1]
        assert submitting.result().wait() == "succeeded"
        assert job.logs() == "done\n"


def test_its_own_server_ends_with_a_killed_script(user):
    script = user.script("""
        import os, time, muster
        muster.Client().submit("touch started; sleep 999")
        child = os.fork()
        if child:
            print(child, flush=True)
        time.sleep(999)
    """)
    child = int(script.stdout.readline())
    user.until(Path("started").exists)
    script.kill()
    script.wait()
    user.until(lambda: user.processes() == [child])
    os.kill(child, signal.SIGKILL)


def test_a_pool_comes_too_late_for_a_temporary_server(user):
    with muster.Client() as client:
        client.submit(["true"]).wait()
        with pytest.raises(muster.InvalidError, match="add pools before anything else"):
            client.add_pool("p", on="local")


def test_a_tensorflow_cluster_of_commands(user, client, capsys):
    jobs = [
        {"name": "ps", "num": 1, "cmd": "sleep 999"},
        {"name": "worker", "num": 2, "cmd": "echo {job_name} {task_index} {ps_hosts} $A"},
    ]
    with muster.cluster(jobs, env={"A": "b"}) as cluster:
        user.until(cluster.finished)
    assert sorted(cluster.targets) == ["/job:ps/task:0", "/job:worker/task:0", "/job:worker/task:1"]
    ps_host = cluster.targets["/job:ps/task:0"].removeprefix("grpc://")
    assert f"[worker:1] worker 1 {ps_host} b\n" in capsys.readouterr().out

    failing = [{"name": "ps", "num": 0}, {"name": "worker", "num": 1, "cmd": "echo oops >&2; exit 3"}]
    with pytest.raises(muster.Error, match="(?s)exit code 3.*oops"), muster.cluster(failing) as cluster:
        user.until(cluster.finished)


def test_alternatives(client):
    show = "echo $MUSTER_ALTERNATIVE $MUSTER_CPUS"
    tasks = [
        muster.Task("inherits", show),
        muster.Task("own", show, alternatives=[{"cpus": 99}, {"cpus": 3, "resource": {"fpga": 0}}]),
        muster.Task("none", "true", resource={"fpga": 0}, alternatives=[]),
    ]
    job = client.submit_graph(tasks, resource={"fpga": 1}, alternatives=[{"cpus": 2, "fpga": 0}])
    assert {result.name: result.alternative for result in job.results()} == {"inherits": 1, "own": 2, "none": None}
    assert job.logs() == "1 2\n2 3\n"
    with muster.Executor(gpus=99, alternatives={"cpus": 2}) as executor:
        assert executor.submit(os.getenv, "MUSTER_ALTERNATIVE").result() == "1"
    with pytest.raises(muster.InvalidError, match=r"^alternatives: cpus: "):
        client.submit("true", alternatives=[{"cpus": "many"}])
    with pytest.raises(muster.InvalidError, match="a gang cannot have alternatives"):
        client.submit("true", ranks=2, alternatives=[{"cpus": 2}])
    with pytest.raises(muster.InvalidError, match="not one of its flags"), muster.dask(alternatives=[{"cpus": 2}]):
        pass
