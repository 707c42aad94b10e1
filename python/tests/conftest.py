import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import muster

TIMEOUT_S = 90
MUSTER = str(Path(sys.executable).with_name("muster"))

# Tests that run in the background inherit an ignored SIGINT, and would pass that on.
signal.signal(signal.SIGINT, signal.default_int_handler)


class User:
    """Someone with a home folder, in which all runs, and a workspace."""

    def __init__(self, home):
        self.home = home

    def muster(self, *words):
        return subprocess.check_output([MUSTER, *words], text=True, timeout=TIMEOUT_S)

    def start(self, *words, **options):
        return subprocess.Popen([MUSTER, *words], **options)

    def list(self, *words):
        return [json.loads(line) for line in self.muster(*words, "--json").splitlines()]

    def running(self):
        return self.list("status")[0]["tasks"]["running"]

    def until(self, condition):
        """Return the condition's first true value."""
        deadline = time.monotonic() + TIMEOUT_S
        while not (value := condition()):
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.02)
        return value

    def script(self, source, name="script.py", **options):
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(textwrap.dedent(source))
        return subprocess.Popen([sys.executable, name], stdout=subprocess.PIPE, text=True, **options)

    def processes(self):
        """Return the ids of the processes that this user has started, which have its home folder."""
        found = []
        for environment in Path("/proc").glob("[0-9]*/environ"):
            try:
                if f"HOME={self.home}\0".encode() in environment.read_bytes():
                    found.append(int(environment.parent.name))
            except OSError:
                continue
        return found

    def kill_server(self):
        pid = self.list("status")[0]["pid"]
        os.kill(pid, signal.SIGKILL)
        self.until(lambda: pid not in self.processes())


@pytest.fixture
def user(tmp_path, monkeypatch):
    for name, value in {"HOME": tmp_path, "MUSTER_WORKSPACE": tmp_path / "ws", "MUSTER_LISTEN": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    someone = User(tmp_path)
    yield someone
    muster._client._close_all()
    subprocess.run([MUSTER, "down"], check=False, capture_output=True)
    try:
        someone.until(lambda: not someone.processes())
    finally:
        for pid in someone.processes():
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def client(user):
    """A client of a server that lasts, with four CPUs."""
    user.muster("up", "--here", "--cpus", "4", "--lease", "5s")
    with muster.Client() as opened:
        yield opened
