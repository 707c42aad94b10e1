"""A call's result is right, and nothing that it makes is lost."""

import gzip
import signal
from pathlib import Path

import pytest

import muster


def test_calls_draw_different_random_numbers(user):
    script = user.script("""
        import random
        from random import uniform
        import muster

        own = random.Random()

        class Model:
            settings = {"noise": random.Random()}

        def make_draw(enclosed):
            return lambda _: (uniform(0, 1), own.random(), Model.settings["noise"].random(), enclosed.random())

        draw = make_draw(random.Random())

        with muster.Executor() as pool:
            print(len({number for some in pool.map(draw, range(20)) for number in some}))
            print(pool.submit(random.Random.random, random.Random(7)).result() == random.Random(7).random())
    """)
    assert script.communicate()[0].split() == ["80", "True"]


def charge():
    with open("runs", "a") as runs:
        runs.write("x")
    while Path("runs").read_text() == "x":
        signal.pause()


def test_a_call_that_must_not_repeat_fails_with_its_node(user):
    user.muster("up")
    agent = user.start("agent", "--cpus", "1")
    with muster.Executor(at_most_once=True) as pool:
        call = pool.submit(charge)
        user.until(lambda: Path("runs").exists() and Path("runs").read_text())
        user.muster("up", "--here")
        agent.kill()
        agent.wait()
        assert isinstance(call.exception(), muster.Error)
    assert Path("runs").read_text() == "x"


def test_a_calls_file_is_kept_after_an_edit_beside_the_script(user):
    Path("helper.py").write_text("X = 1\n")
    script = user.script("""
        import json, subprocess, sys, time
        from pathlib import Path
        import muster

        def write(name):
            Path(name).touch()

        def running():
            status = subprocess.check_output([Path(sys.executable).with_name("muster"), "status", "--json"])
            return json.loads(status)["tasks"]["running"]

        with muster.Executor(idle=0.1, max_workers=1) as pool:
            pool.submit(write, "before").result()
            while running():
                time.sleep(0.02)
            Path("helper.py").write_text("X = 22")
            pool.submit(write, "after").result()
    """)
    assert script.wait() == 0
    assert Path("before").exists()
    assert Path("after").exists()


@pytest.mark.parametrize("ending", ["del writer", "pass"])
def test_files_that_an_actor_leaves_open_are_written(user, ending):
    script = user.script(f"""
        import gzip
        import muster

        @muster.remote_class
        class Writer:
            def __init__(self):
                self.files = open("plain", "w"), gzip.open("packed", "wt")

            def write(self):
                for file in self.files:
                    file.write("data")

        with muster.Client():
            writer = Writer()
            writer.write()
            {ending}
    """)
    assert script.wait() == 0
    assert (Path("plain").read_bytes(), gzip.decompress(Path("packed").read_bytes())) == (b"data", b"data")


def test_a_pool_is_replaced_only_on_request(user, client):
    for _ in range(2):
        client.add_pool("p", on="local", cpus=1)
    with pytest.raises(muster.InvalidError, match="replace"):
        client.add_pool("p", on="local", cpus=2)
    assert [pool["cpus"] for pool in user.list("pools")] == [1]
    client.add_pool("p", on="local", cpus=2, replace=True)
    assert [pool["cpus"] for pool in user.list("pools")] == [2]


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_a_missing_value_is_an_empty_cell(client, missing):
    with pytest.raises(muster.InvalidError, match=r"\{sample\} is empty"):
        client.submit(["touch", "{sample}"], each=[{"sample": "a"}, {"sample": missing}])
