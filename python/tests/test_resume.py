import pytest

import muster


def study(rows):
    first = muster.Task("first", "echo {sample} {input} $MUSTER_MEM", each=rows, mem=["100M", "1G"])
    return [first, muster.Task("second", "echo {sample}", each=rows, after_each=["first"])]


def test_an_edited_study_runs_what_has_changed(client):
    flags = {"name": "edited", "key": "sample", "resume": True}
    rows = [{"sample": "a", "input": 1}, {"sample": "b", "input": 2}]
    assert client.submit_graph(study(rows), **flags).wait() == "succeeded"

    rows[0]["input"] = 3
    planned = client.dry_run(study(rows[::-1]), **flags)
    assert [(task.name, task.reason) for task in planned] == [
        ("first[a]", "what it runs has changed"),
        ("second[a]", "what it comes after has changed"),
    ]
    job = client.submit_graph(study(rows[::-1]), **flags)
    assert job.wait() == "succeeded"
    assert job.logs("first") == "b 2 100\na 3 100\n"

    assert job.retry("first[b]", succeeded=True, mem="200M") == 2
    assert job.wait() == "succeeded"
    assert job.logs("first[b]") == "b 2 200\n"
    with pytest.raises(muster.InvalidError, match="a retry can change"):
        job.retry(pool="other")


def test_a_result_is_declared(client, tmp_path):
    job = client.submit(["true"], creates=tmp_path / "absent")
    assert "did not create" in next(job.results()).reason
    assert [task.commands for task in client.dry_run(["echo", "{index}"], array=range(2))] == [["echo 0"], ["echo 1"]]
