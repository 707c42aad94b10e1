"""What a task ran, and what work has cost."""

import pytest

import muster


def test_show_usage_and_earlier_logs(user):
    with muster.Client() as client:
        job = client.submit("echo try {attempt}; test {attempt} = 2", retries=1)
        assert job.wait() == "succeeded"
        assert job.logs(attempt=1) == "try 1\n"
        assert "echo try 2" in job.show()["command"]
        assert job.usage()["jobs"][0]["attempts"] == 2
        with pytest.raises(muster.InvalidError):
            job.logs(attempt=3)
        workspace = client.workspace

    with muster.Client(workspace) as client:
        before = client.usage()
        assert [attempt["exit_code"] for attempt in client.show("1.0")["attempts"]] == [1, 0]
        assert before["pools"][0]["used"]["gpu_hours"] is None
        # A server would have added its node's time.
        assert client.usage() == before
