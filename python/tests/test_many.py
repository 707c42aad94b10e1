"""What programs that submit many single jobs use."""

import pytest

import muster


def test_jobs_are_submitted_up_to_the_first_that_is_wrong(client):
    specs = [muster.Spec("true", name="a"), muster.Spec([muster.Task("only", "true")], after="a")]
    for wrong in ({"cpus": "lots"}, {"after": "absent"}, {"cpus": 99, "must_fit": True}):
        with pytest.raises(muster.RefusedError) as refusal:
            client.submit_many([*specs, muster.Spec("true", **wrong), muster.Spec("true", name="later")])
        assert [job.wait() for job in refusal.value.jobs] == ["succeeded"] * 2
    assert [job["id"] for job in client.jobs(name="a", newest=2)] == [3, 5]
    assert client.jobs(name="later") == client.jobs(ids=[]) == client.jobs(state="failed") == []
    with pytest.raises(muster.InvalidError):
        client.jobs(state="runing")


def test_ends_go_on_from_a_cursor_after_a_crash(user, client):
    client.submit("true", name="mine-before").wait()
    ends = client.ends(name_prefix="mine-")
    assert ends.read(timeout=0) == []
    specs = [muster.Spec("true"), muster.Spec("exit $CODE", name="mine-1")]
    client.submit_many(specs, environment={"CODE": "3", "PATH": "/usr/bin:/bin"})
    end = next(ends)
    assert (end.job, end.state, end.outcome, end.exit_code) == (3, "failed", "exited", 3)

    client.submit(["sleep", "60"], name="mine-2", time="0.1s").wait()
    user.kill_server()
    assert [end.outcome for end in client.ends(end.cursor, name_prefix="mine-").read()] == ["timed_out"]
    user.muster("up")
    client.submit("true", name="mine-3", array="1-1000000", cpus=99).cancel()
    assert next(ends).job == 4
    assert [(end.job, end.index, end.last_index, end.count) for end in ends.read()] == [(5, 1, 1000000, 1000000)]
    with pytest.raises(muster.InvalidError):
        client.ends("yesterday").read()
