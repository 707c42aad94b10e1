from pathlib import Path

import pytest

import muster


def test_a_grid_becomes_columns(client):
    job = client.submit(["echo", "{size}", "{seed}"], grid={"size": ["8,8", "1-2", 0.5], "seed": range(1, 3)})
    results = sorted(job.results(), key=lambda result: result.index)
    assert results[1].columns == {"size": "8,8", "seed": "2"}
    assert len(set(results)) == 6
    assert job.logs([0, 2, 5]) == "8,8 1\n1-2 1\n0.5 2\n"

    job = client.submit("echo {s}{k}", each=[{"s": "a"}, {"s": "b"}], grid={"k": "08-09"})
    assert job.wait() == "succeeded"
    assert job.logs().split() == ["a08", "a09", "b08", "b09"]


def test_commands_are_a_list(client):
    job = client.submit(commands=["echo a | tr a b\n", "", "# none", "# two lines\necho {index}"])
    assert [result.columns for result in job.results()] == [{}, {}]
    assert job.logs() == "b\n1\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"command": "true", "grid": {"k": []}}, "no values"),
        ({"command": "true", "grid": {"k": [1, 1]}}, "twice"),
        ({"command": "true", "grid": {"k": range(10**12)}}, "more than"),
        ({"commands": "list.txt"}, "the commands themselves"),
        ({"commands": [["echo", "a"]]}, "the commands themselves"),
        ({"commands": []}, "no commands"),
        ({"commands": ["true", "echo 'a"]}, "command 1"),
    ],
)
def test_a_bad_sweep_is_refused(client, flags, message):
    with pytest.raises(muster.InvalidError, match=message):
        client.submit(**flags)


def test_some_tasks_are_cancelled_and_retried(client):
    first = client.submit("until test -e go; do sleep 0.02; done")
    job = client.submit(["true"], grid={"k": range(10)}, after=first)
    assert job.cancel([]) == 0
    assert job.cancel(range(4)) == 4
    assert job.cancel(constraint="k >= 8") == 2
    assert job.retry("2-9", constraint="k != 9") == 3
    with pytest.raises(muster.InvalidError, match="empty"):
        job.cancel(constraint="")
    with pytest.raises(TimeoutError):
        client.wait(timeout=0)
    Path("go").touch()
    assert client.wait() == {first.id: "succeeded", job.id: "cancelled"}
    assert sorted(result.index for result in job.results() if result.state == "cancelled") == [0, 1, 9]


def test_waiting_for_all_leaves_out_interpreters(client):
    with muster.Executor() as executor:
        assert executor.submit(abs, -1).result() == 1
        assert client.wait(timeout=60) == {}
