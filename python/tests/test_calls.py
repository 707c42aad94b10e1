"""What can be said of a call: its initializer, limits and resources, and how it is stopped, awaited and shown."""

import asyncio
import concurrent.futures
import itertools
import os
import threading
import time
import weakref
from pathlib import Path

import pytest
from test_executor import hold

import muster


def test_an_initializer_sets_the_scripts_globals_in_each_interpreter(user):
    script = user.script("""
        import muster

        model, seen = None, []

        def load(weights):
            global model, extra
            model, extra = sum(weights), "new"
            seen.append("loaded")

        def predict(x):
            return model * x, extra, tuple(seen)

        with muster.Executor(initializer=load, initargs=([1, 2],)) as executor:
            print(*set(executor.map(predict, [2] * 50)), executor.submit(lambda: predict(1)).result())
    """)
    assert script.communicate()[0] == "(6, 'new', ('loaded',)) (3, 'new', ('loaded',))\n"


def test_an_initializer_that_fails_breaks_the_calls(client):
    with muster.Executor(2, initializer=int, initargs=["x"]) as executor:
        errors = [future.exception() for future in [executor.submit(abs, n) for n in range(5)]]
    assert all(isinstance(error, concurrent.futures.BrokenExecutor) for error in errors)
    assert isinstance(errors[0].__cause__, ValueError)


def test_a_function_is_sent_as_it_is_at_each_call(user):
    script = user.script("""
        import muster

        def read(default=1):
            return number, default

        with muster.Executor(1) as executor:
            futures = []
            for number in (1, 1.0, [2]):
                futures.append(executor.submit(read))
            number.append(3)
            futures.append(executor.submit(read))
            number, read.__defaults__ = 1, (5,)
            futures.append(executor.submit(read))
        print(*(future.result() for future in futures))
    """)
    assert script.communicate()[0] == "(1, 1) (1.0, 1) ([2], 1) ([2, 3], 1) (1, 5)\n"


def flaky(name):
    """Raise, then crash, then pass any time limit, and then succeed."""
    with open(name, "a") as tries:
        tries.write("x")
    count = os.path.getsize(name)
    if count == 1:
        raise ValueError("once")
    if count == 2:
        os._exit(3)
    time.sleep(999 if count == 3 else 0)
    return count


def test_retries_follow_an_exception_a_crash_and_a_time_limit(client):
    with muster.Executor(retries=3, time="2s") as executor:
        enough, too_few = executor.submit(flaky, "a"), executor.options(retries=2).submit(flaky, "b")
        assert enough.result() == 4
        with pytest.raises(muster.TimeLimitError, match="limit of 2 s"):
            too_few.result()


def test_a_call_has_its_own_resources_even_if_idle_interpreters_hold_them(user, client):
    with muster.Executor(idle=999, cpus=3) as executor:
        first = executor.submit(os.getenv, "MUSTER_CPUS")
        second = executor.options(cpus=4).submit(lambda before: before + os.environ["MUSTER_CPUS"], first)
        assert second.result() == "34"
        with pytest.raises(muster.InvalidError):
            executor.options(cpus="lots")
    assert user.running() == 0


def test_a_running_call_is_stopped_with_its_children_and_others_go_on(user, client):
    with muster.Executor(1) as executor:
        running = executor.submit(os.system, "echo $$ >pid; exec sleep 999")
        waiting, after, other = executor.submit(abs, 1), executor.submit(abs, running), executor.submit(abs, -2)
        child = int(user.until(lambda: Path("pid").exists() and Path("pid").read_text()))
        waiting.stop()
        running.stop()
        assert isinstance(running.exception(), muster.StoppedError) and after.exception() is running.exception()
        assert waiting.cancelled() and child not in user.processes() and other.result() == 2


def test_a_call_that_was_sent_ahead_is_stopped_alone(user, client):
    def work(n):
        return hold("go") if n == "long" else n

    with muster.Executor(1) as executor:
        list(executor.map(work, range(500)))
        long, ahead = executor.submit(work, "long"), executor.submit(work, 1)
        user.until(Path("go.started").exists)
        ahead.stop()
        Path("go").touch()
        assert long.result() and not concurrent.futures.wait([ahead]).not_done
    assert len(Path("go.started").read_text().split()) == 1


def test_interpreters_are_replaced_after_so_many_calls(client):
    with muster.Executor(1, max_tasks_per_child=20) as executor:
        pids = list(executor.map(lambda _: os.getpid(), range(50)))
        assert isinstance(executor.submit(id, threading.Lock()).exception(), TypeError)
    assert [len(list(same)) for _, same in itertools.groupby(pids)] == [20, 20, 10]


def test_a_future_can_be_awaited(client):
    async def both(executor):
        return await executor.submit(abs, -1), await asyncio.gather(executor.submit(abs, -2))

    with muster.Executor() as executor:
        assert asyncio.run(both(executor)) == (1, [2])


def test_output_is_shown_before_the_result(client, capsys):
    with muster.Executor(show_output=True) as executor:
        executor.submit(print, "one\ntwo", end="").result()
        assert capsys.readouterr().out == "one\ntwo"
    assert client.job(1).logs() == "one\ntwo"
    with muster.Executor() as executor:
        executor.submit(print, "quiet").result()
    assert capsys.readouterr().out == ""


def test_a_call_may_fork_and_have_a_pool(user):
    script = user.script("""
        import multiprocessing, os, sys, muster

        class Point:
            def __init__(self, x):
                self.x = x

        def square(point):
            return Point(point.x**2)

        def with_pool(method):
            with multiprocessing.get_context(method).Pool(2) as pool:
                return sum(point.x for point in pool.map(square, map(Point, range(4))))

        def fork(ending):
            if (child := os.fork()) == 0:
                return ending()
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

        if __name__ == "__main__":
            with muster.Executor(1) as executor:
                print(*executor.map(with_pool, ["fork", "spawn", "forkserver", "fork"]))
                print(*executor.map(fork, [int, lambda: sys.exit(7), lambda: 1 / 0, int]))
    """)
    assert script.communicate()[0] == "14 14 14 14\n0 7 1 0\n"


def test_map_reads_an_endless_input_as_results_are_taken(user, client):
    class Result:
        pass

    read = itertools.count()
    with muster.Executor(2) as executor:
        results = executor.map(abs, read)
        assert list(itertools.islice(results, 30_000)) == list(range(30_000))
        assert next(read) <= 40_002
        results.close()
        objects = executor.map(lambda _: Result(), range(3))
        yielded = [weakref.ref(next(objects)) for _ in range(3)]
        user.until(lambda: not any(reference() for reference in yielded))


def test_all_of_a_long_input_runs_however_its_results_are_read(client):
    def note(n):
        if n == 11_999:
            Path("last").touch()
        return n

    with muster.Executor(2) as executor:
        executor.map(note, iter(range(12_000)))
        begun = executor.map(abs, iter(range(12_000)))
        assert next(begun) == 0
    assert Path("last").exists()
    assert list(begun) == list(range(1, 12_000))


@pytest.mark.parametrize(
    ("make", "meant"),
    [
        (lambda: muster.Executor(initialiser=int), "initializer"),
        (lambda: muster.Executor(n_jobs=2), "max_workers"),
        (lambda: muster.Executor(min_tim="1m"), "min_time"),
        (lambda: muster.Executor().options(num_gpus=1), "gpus"),
        (lambda: muster.remote_class(max_restarts=1)(type("Any", (), {}))(), "restarts"),
    ],
)
def test_a_bad_keyword_names_the_right_one(client, make, meant):
    with pytest.raises(muster.InvalidError, match=f'did you mean "{meant}"'):
        make()
