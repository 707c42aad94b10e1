import asyncio
import concurrent.futures
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import muster


def hold(name):
    """Add the node's name to NAME.started, and run until there is a file NAME."""
    with open(f"{name}.started", "a") as started:
        print(os.environ["MUSTER_NODE"], file=started)
    while not os.path.exists(name):
        time.sleep(0.01)
    return os.getpid()


def test_with_asyncio_and_as_completed(client):
    async def gather(executor):
        loop = asyncio.get_running_loop()
        return await asyncio.gather(*(loop.run_in_executor(executor, pow, n, 2) for n in range(20)))

    with muster.Executor() as executor:
        assert isinstance(executor, concurrent.futures.Executor)
        assert asyncio.run(gather(executor)) == [n * n for n in range(20)]
        slow = executor.submit(hold, "go")
        quick = executor.submit(lambda: 1)
        ending = concurrent.futures.as_completed([slow, quick])
        assert next(ending) is quick
        Path("go").touch()
        assert next(ending) is slow
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)


def test_cancellation_and_a_map_that_times_out(user, client):
    with muster.Executor(1) as executor:
        running = executor.submit(hold, "go")
        user.until(Path("go.started").exists)
        cancelled = executor.submit(Path("cancelled").touch)
        kept = executor.submit(abs, -1)
        assert cancelled.cancel() and not running.cancel()
        with pytest.raises(concurrent.futures.TimeoutError):
            list(executor.map(Path.touch, [Path("a"), Path("b")], timeout=0.05))
        Path("go").touch()
        assert kept.result() == 1
        assert not concurrent.futures.wait([cancelled]).not_done
        executor.submit(hold, "again")
        user.until(Path("again.started").exists)
        last = executor.submit(Path("last").touch)
        executor.shutdown(wait=False, cancel_futures=True)
        Path("again").touch()
    assert last.cancelled() and not any(map(os.path.exists, ["cancelled", "a", "b", "last"]))


def test_interpreters_stay_warm_and_are_given_back(user, client):
    with muster.Executor(1, idle=999, cpus=3, env={"A": "b"}) as executor:
        assert len({executor.submit(os.getpid).result() for _ in range(20)}) == 1
        assert list(executor.map(os.getenv, ["MUSTER_CPUS", "A"])) == ["3", "b"]
    with muster.Executor(idle=0.05) as executor:
        first = set(executor.map(lambda _: os.getpid(), range(500)))
        user.until(lambda: all(job["waiting"] + job["running"] == 0 for job in user.list("jobs")))
        assert executor.submit(os.getpid).result() not in first


def test_calls_spread_over_all_cpus(user, client):
    with muster.Executor() as executor:
        futures = [executor.submit(hold, "go") for _ in range(6)]
        started = Path("go.started")
        user.until(started.exists)
        user.until(lambda: user.running() == 4 and started.read_text().count("\n") == 4)
        Path("go").touch()
        assert len({future.result() for future in futures}) == 4


def test_an_exception_has_its_remote_traceback(client):
    class Awkward(Exception):
        def __init__(self, a, b):
            super().__init__(a + b)

    def divide_by(n):
        return 1 / n

    def awkward():
        raise Awkward("a", "b")

    with muster.Executor() as executor:
        error = executor.submit(divide_by, 0).exception()
        assert isinstance(error, ZeroDivisionError) and "in divide_by" in str(error.__cause__)
        with pytest.raises(muster.RemoteError, match="Awkward: ab"):
            executor.submit(awkward).result()
        assert isinstance(executor.submit(threading.Lock).exception(), TypeError)
        assert executor.submit(sys.exit, 3).exception().code == 3


def test_a_crash_fails_only_its_own_call(client):
    def work(n):
        if n == 1500:
            print("last words", file=sys.stderr)
            os.kill(os.getpid(), signal.SIGKILL)
        with open("ran", "a") as ran:
            print(n, file=ran)

    with muster.Executor(2) as executor:
        futures = [executor.submit(work, n) for n in range(3000)]
    assert [n for n, future in enumerate(futures) if future.exception()] == [1500]
    with pytest.raises(muster.InterpreterError, match="(?s)SIGKILL.*last words"):
        futures[1500].result()
    assert sorted(map(int, Path("ran").read_text().split())) == [n for n in range(3000) if n != 1500]


def test_short_calls_are_not_stuck_behind_a_long_one(user, client):
    def work(n):
        return hold("go") if n == 1500 else n

    with muster.Executor(2) as executor:
        futures = [executor.submit(work, n) for n in range(3000)]
        user.until(lambda: sum(not future.done() for future in futures) == 1)
        Path("go").touch()


def test_another_python_or_none_is_reported(user, client):
    Path("other").mkdir()
    Path("other/sitecustomize.py").write_text("import sys; sys.version_info = (3, 1, 0)")
    with muster.Executor(env={"PYTHONPATH": user.home / "other"}) as executor:
        errors = [future.exception() for future in [executor.submit(int) for _ in range(200)]]
    mismatch = "has a different Python version, cpython 3.1, and this script has cpython 3."
    assert all(mismatch in str(error) for error in errors)
    absence = "has no Python: looked for absent"
    with muster.Executor(python="absent") as executor, pytest.raises(muster.InterpreterError, match=absence):
        executor.submit(int).result()
    with pytest.raises(muster.InvalidError, match="no flags for gangs"):
        muster.Executor(ranks=2)


def test_a_call_goes_on_through_a_restart(user, client):
    with muster.Executor(1) as executor:
        future = executor.submit(hold, "go")
        user.until(Path("go.started").exists)
        user.kill_server()
        later = executor.submit(os.getpid)
        Path("go").touch()
        user.muster("up")
        assert future.result() == later.result()
    assert len(Path("go.started").read_text().split()) == 1


def test_the_call_of_a_lost_node_runs_again(user):
    user.muster("up", "--lease", "2s")
    first = user.start("agent", "--name", "first")
    with muster.Executor(1) as executor:
        future = executor.submit(hold, "go")
        user.until(Path("go.started").exists)
        first.kill()
        first.wait()
        user.start("agent", "--name", "second")
        user.until(lambda: Path("go.started").read_text() == "first\nsecond\n")
        Path("go").touch()
        assert future.result()


def test_ctrl_c_does_not_wait_for_calls(user):
    script = user.script("""
        import os, muster
        with muster.Executor() as executor:
            executor.submit(os.system, "touch started; sleep 999").result()
    """)
    user.until(Path("started").exists)
    script.send_signal(signal.SIGINT)
    assert script.wait(90) == -signal.SIGINT


def test_calls_wait_out_a_full_disk(user, client, caplog):
    server = user.list("status")[0]["pid"]
    before = resource.prlimit(server, resource.RLIMIT_FSIZE)
    with muster.Executor(2) as executor:
        first = executor.submit(hold, "first")
        user.until(Path("first.started").exists)
        resource.prlimit(server, resource.RLIMIT_FSIZE, (1, before[1]))
        stalling = user.start("submit", "true")
        user.until(lambda: user.list("status")[0]["warnings"])
        second = executor.submit(abs, -2)
        user.until(lambda: "cannot be written" in caplog.text)
        resource.prlimit(server, resource.RLIMIT_FSIZE, before)
        assert second.result() == 2
        Path("first").touch()
        assert first.result() > 0
    assert stalling.wait() == 0


def test_a_call_fails_if_its_interpreter_is_forgotten_unseen(user, client):
    with muster.Executor(1) as executor:
        call = executor.submit(hold, "never")
        user.until(Path("never.started").exists)
        client._bridge._process.send_signal(signal.SIGSTOP)
        user.muster("cancel", "1")
        user.until(lambda: not user.running())
        user.muster("forget", "1")
        client._bridge._process.send_signal(signal.SIGCONT)
        assert isinstance(call.exception(), muster.InterpreterError)


def test_interpreters_beyond_the_servers_files_wait_their_turn(user):
    subprocess.run(["sh", "-c", 'ulimit -n 64; "$0" up', muster._bridge.find_binary()], check=True)
    user.muster("up", "--here", "--cpus", "12")
    with muster.Executor(12) as executor:
        calls = [executor.submit(hold, "all") for _ in range(12)]
        user.until(lambda: "may open only 64 files" in user.muster("status"))
        Path("all").touch()
        assert all(call.result() for call in calls)
