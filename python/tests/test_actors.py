import gc
import os
import subprocess
import textwrap
import urllib.request
from pathlib import Path

import pytest

import muster


class Base:
    def __init__(self, start):
        if start < 0:
            raise ValueError("negative")
        self.seen = [start]


@muster.remote_class
class Log(Base):
    def __init__(self, start=0):
        super(Log, self).__init__(start)  # noqa: UP008 - as code written for PARL has it

    def add(self, value):
        self.seen.append(value)
        return len(self.seen)

    def copy(self):
        return self

    def crash(self):
        os._exit(7)


@muster.remote_class(wait=False, cpus=2)
class Later(Log):
    pass


def test_methods_attributes_and_errors(client):
    log = Log(5)
    log.extra = "set"
    assert (log.add(6), log.seen, log.extra, hasattr(log, "absent")) == (2, [5, 6], "set", False)
    assert type(log.copy()) is Log
    with pytest.raises(muster.RemoteError, match="missing 1 required"):
        log.add()
    with pytest.raises(muster.RemoteError, match="(?s)in __init__.*ValueError: negative"):
        Log(-1)
    with pytest.raises(muster.RemoteError, match="negative"):
        Later(-1).add(1).get()
    for call in (log.crash, lambda: log.add(1)):
        with pytest.raises(muster.InterpreterError, match="exit code 7"):
            call()


def test_attributes_read_as_values_and_hide_methods(client):
    @muster.remote_class(wait=False)
    class Odd:
        def __init__(self, hides):
            if hides:
                self.size = 3

        def size(self):
            return 1

        def other(self):
            return 2

    hiding, plain = Odd(True), Odd(False)
    assert (hiding.size, plain.size().get(), hasattr(plain, "absent")) == (3, 1, False)
    plain.other = "set"
    assert (plain.other, hiding.other().get()) == ("set", 2)


def test_destroy_ends_it_after_its_calls(user, client):
    later, log = Later(), Log()
    last = later.add(1)
    later.destroy()
    log.destroy()
    assert user.list("jobs")[1]["state"] == "succeeded"
    assert last.get() == 2
    with pytest.raises(muster.Error, match="destroyed"):
        later.add(2).get()
    user.until(lambda: user.running() == 0)


def test_a_handle_works_in_calls_and_actors_and_keeps_its_actor(user, client):
    @muster.remote_class
    class Keeper:
        def keep(self, log):
            self.log = log

        def add(self, value):
            return self.log.add(value), self.log.seen[-1] == value

        def give(self):
            return vars(self).pop("log")

    keeper = Keeper()
    keeper.keep(Log())
    gc.collect()
    assert keeper.add(os.urandom(3 << 20)) == (2, True)
    log = keeper.give()
    with muster.Executor(2) as executor:
        assert sorted(executor.map(lambda n: log.add(n), range(10))) == list(range(3, 13))
        with pytest.raises(muster.RemoteError, match="missing 1 required"):
            executor.submit(lambda: log.add()).result()
    keeper.keep(keeper)
    with pytest.raises(muster.RemoteError, match="cannot wait for a call to itself"):
        keeper.add(1)
    keeper.keep(None)
    log = None
    gc.collect()
    user.until(lambda: user.running() == 1)


def test_a_future_in_a_call_keeps_the_order(client):
    later = Later()
    with muster.Executor(1) as executor:
        slow = executor.submit(os.system, "until test -e gate; do sleep 0.01; done")
        failing = later.add(executor.submit(int, "x"))
        first, second = later.add(slow), later.add("second")
        Path("gate").touch()
        assert (first.get(), second.get(), later.seen) == (2, 3, [0, 0, "second"])
        assert isinstance(failing.exception(), ValueError)


def test_it_is_made_anew_as_often_as_it_asks(client):
    @muster.remote_class(wait=False, restarts=1)
    class Fragile(Log):
        pass

    fragile = Fragile(5)
    fragile.add(1)
    crash, after = fragile.crash(), fragile.add(2)
    assert isinstance(crash.exception(), muster.InterpreterError)
    assert (after.get(), fragile.seen) == (2, [5, 2])
    fragile.crash()
    assert isinstance(fragile.add(3).exception(), muster.InterpreterError)


def test_a_forked_child_makes_its_own_on_its_parents_server(user):
    script = user.script("""
        import multiprocessing, os, muster
        @muster.remote_class(cpus=0.5)
        class Where:
            def job(self):
                return os.environ["MUSTER_JOB"]
        def child():
            print(Where().job(), flush=True)
            try:
                first.job()
            except muster.Error as error:
                print(error, flush=True)
        first = Where()
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        print(first.job())
    """)
    second, refusal, first = script.communicate()[0].splitlines()
    assert (first, second) == ("1", "2") and "forked process" in refusal


def test_calls_run_in_order_and_outlive_the_object(user, client):
    later = Later()
    futures = [later.add(n) for n in range(5000)]
    del later
    gc.collect()
    assert [future.get() for future in futures] == list(range(2, 5002))
    user.until(lambda: user.list("jobs")[0]["state"] == "succeeded")


def test_it_holds_its_resources_until_it_is_released(user, client):
    first, second = Later(), Later()
    assert first.add(1).get() == second.add(1).get() == 2
    third = Later()
    waiting = third.add(1)
    assert [job["state"] for job in user.list("jobs")] == ["running", "running", "waiting"]
    del first
    assert waiting.get() == 2
    client.close()
    assert user.running() == 0
    with pytest.raises(muster.Error, match="closed|cancelled"):
        second.add(1).get()


def test_its_state_outlives_the_server(user, client):
    later = Later()
    later.add("before").get()
    user.kill_server()
    later.add("meanwhile")
    user.muster("up")
    assert later.seen == [0, "before", "meanwhile"]


def test_the_monitor_lists_it_until_its_script_is_killed(user, client):
    script = user.script("""
        import time, muster
        @muster.remote_class
        class Sampler: pass
        samplers = [Sampler(), Sampler()]
        time.sleep(999)
    """)
    monitor = user.start("monitor", "--port", "0", stdout=subprocess.PIPE, text=True)
    address = monitor.stdout.readline().strip().replace("/?", "/clients?")
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({}))

    def page():
        return browser.open(address).read().decode()

    user.until(lambda: "2 Sampler actors" in page())
    assert str(user.home / "script.py") in page()
    monitor.terminate()
    script.kill()
    user.until(lambda: user.running() == 0)
    user.muster("record", "record")
    assert user.muster("replay", "record", "--dry-run") == "0 tasks in 0 batches\n"


def test_modules_reach_a_node_that_sees_other_files(user):
    user.muster("up")
    Path("project/parts").mkdir(parents=True)
    Path("project/parts/word.py").write_text("WORD = 'carried'")
    Path("inputs/empty").mkdir(parents=True)
    Path("project/data.txt").write_text("data")
    Path("project/model.py").write_text(
        textwrap.dedent("""
            import os, muster, parts.word

            @muster.remote_class(wait=False)
            class Model:
                def read(self):
                    os.rmdir("inputs/empty")
                    os.mkdir("out")
                    open("out/made", "w").write("result")
                    is_a_copy = __file__.startswith(os.environ["MUSTER_SCRATCH"])
                    return parts.word.WORD, open("data.txt").read(), is_a_copy
        """)
    )
    script = user.script(
        """
        import muster, model
        # As on a node with another file system, the files are not found as the script describes them.
        stamps = muster._bundles.Bundle.stamps
        muster._bundles.Bundle.stamps = lambda self: {name: (size, 0) for name, (size, _) in stamps(self).items()}
        muster.Client(files=["*.txt", "inputs"])
        future = model.Model().read()
        print("made", flush=True)
        print(future.get())
    """,
        "project/script.py",
    )
    assert script.stdout.readline() == "made\n"
    user.start("agent")
    assert script.communicate()[0] == "('carried', 'data', True)\n"
    assert Path("project/out/made").read_text() == "result"
