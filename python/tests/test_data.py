"""Large values, and futures as arguments."""

import concurrent.futures
import operator
import os
from pathlib import Path

import numpy
import pytest
from test_executor import hold

import muster

COUNT = 1 << 20


def file_behind(array):
    """Return the inode of the file that an array's memory is."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, _, _, _, inode = line.split()[:5]
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= array.ctypes.data < end:
            return int(inode)


def meet(array, count):
    """Return once so many interpreters have the array."""
    Path(f"met.{os.getpid()}").touch()
    while len(list(Path().glob("met.*"))) < count:
        os.sched_yield()
    return file_behind(array), float(array.sum())


def blob_files(user):
    return [*user.home.glob("ws/blobs-*/*"), *user.home.glob("tmp/*/*/blobs/*")]


@pytest.fixture(autouse=True)
def own_temporary_folder(user, monkeypatch):
    (user.home / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(user.home / "tmp"))


@pytest.mark.parametrize("way", ["put", "argument", "closure", "result"])
def test_a_nodes_interpreters_share_one_copy(client, way):
    array = numpy.ones(COUNT)
    with muster.Executor(2) as executor:
        given = {"put": executor.put(array), "result": executor.submit(numpy.ones, COUNT)}.get(way, array)
        if way == "closure":
            futures = [executor.submit(lambda: meet(array, 2)) for _ in range(2)]
        else:
            futures = [executor.submit(meet, given, 2) for _ in range(2)]
        ((inode, total),) = {future.result() for future in futures}
    assert inode and total == COUNT


def test_no_call_sees_a_change_that_was_not_made_for_it(client):
    def add_one(array):
        array += 1
        return array[COUNT // 3]

    array = numpy.zeros(COUNT)
    with muster.Executor(1) as executor:
        shared = executor.put(array)
        futures = [executor.submit(add_one, array) for _ in range(2)]
        array[COUNT // 3] = 5
        futures.append(executor.submit(add_one, array))
        assert [future.result() for future in futures] == [1, 1, 6]
        with pytest.raises(ValueError, match="read-only"):
            executor.submit(add_one, shared).result()
        shared.result()[0] = 9
        assert executor.submit(numpy.sum, shared).result() == 0
        assert executor.submit(lambda a, b: a is b[0], array, b=[array]).result()


def test_futures_are_arguments_at_any_depth(client):
    with muster.Executor(2) as executor, muster.Executor(1) as other:
        last = 0
        for _ in range(300):
            last = executor.submit(operator.add, last, 1)
        table = executor.put({"a": [1]})
        assert other.submit(sum, [last, executor.submit(len, table)], start=last).result() == 601
        assert executor.submit(lambda: table["a"] + [last]).result() == [1, 300]
        loaded = executor.submit(list, "ab")
        assert executor.submit(operator.add, loaded.result(), loaded).result() == list("abab")


def test_a_call_ends_as_the_one_that_it_needs_has(user, client):
    with muster.Executor(1) as executor:
        gate = executor.submit(hold, "go")
        failed = executor.submit(operator.truediv, gate, 0)
        cancelled = executor.submit(abs, gate)
        followers = [failed, cancelled]
        for _ in range(2000):
            followers = [executor.submit(abs, future) for future in followers]
        assert cancelled.cancel()
        assert not concurrent.futures.wait([cancelled, followers[1]]).not_done
        Path("go").touch()
    assert isinstance(followers[0].exception(), ZeroDivisionError) and followers[1].cancelled()


PEAK = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) >> 10"


@pytest.mark.parametrize("sees_workspace", [True, False])
def test_a_large_result_stays_out_of_the_script_until_it_is_asked_for(user, sees_workspace):
    script = user.script(f"""
        import os, muster

        def hide():
            os.path.isdir = os.path.exists = lambda path: False
            os.link = lambda *paths: os.stat("")

        with muster.Client(), muster.Executor(1, initializer={None if sees_workspace else "hide"}) as executor:
            large = executor.submit(lambda: b"ab" * (135 << 20))
            print(executor.submit(len, large).result() >> 20, {PEAK} < 100)
        print(large.result().count(b"ab") >> 20)
    """)
    assert script.communicate()[0] == "270 True\n135\n"
    assert not list(user.home.glob("ws/blobs-*"))


def test_a_large_global_is_held_once(user):
    script = user.script(f"""
        import muster

        TABLE = bytearray(8 << 20)

        def look(i):
            return TABLE[i] + 1

        with muster.Executor() as executor:
            futures = [executor.submit(look, i) for i in range(100)]
            print(sum(executor.map(look, range(300))) + sum(future.result() for future in futures), {PEAK} < 100)
    """)
    assert script.communicate()[0] == "400 True\n"


def test_a_result_outlives_its_node(user):
    user.muster("up", "--lease", "2s")
    first = user.start("agent")
    with muster.Executor(1) as executor:
        made = executor.submit(numpy.arange, COUNT)
        concurrent.futures.wait([made])
        first.kill()
        first.wait()
        user.start("agent")
        assert executor.submit(numpy.max, made).result() == COUNT - 1


def test_files_go_with_their_futures_and_with_a_killed_script(user, client):
    with muster.Executor(1, idle=999) as executor:
        copy = executor.submit(numpy.copy, executor.put(numpy.ones(COUNT)))
        assert executor.submit(numpy.sum, copy).result() == COUNT
        assert blob_files(user)
        del copy
        user.until(lambda: not blob_files(user))
    script = user.script("""
        import time, muster
        kept = muster.Executor().put(bytes(2 << 20))
        time.sleep(999)
    """)
    user.until(lambda: blob_files(user))
    script.kill()
    user.until(lambda: not blob_files(user))


def test_values_stay_in_memory_if_the_disk_cannot_spare_the_room(user, client, monkeypatch):
    monkeypatch.setattr(muster._blobs, "SPARE_BYTES", 1 << 60)
    with muster.Executor(1) as executor:
        copy = executor.submit(numpy.copy, executor.put(numpy.ones(COUNT)))
        assert executor.submit(numpy.sum, copy).result() == COUNT
        assert not list(user.home.glob("ws/blobs-*/*"))
