"""tfmesos's cluster(), as a gang."""

from __future__ import annotations

import base64
import collections
import contextlib
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import _client
from ._clusters import activated_environment, cancelling_on_exit
from ._errors import Error, InvalidError

# Each member writes these to its standard error: the first with its address, and the second when it has succeeded.
_READY = "muster: this member is at"
_DONE = "muster: this member has finished"
# The number of that stream in proto/muster/v1/model.proto.
_STDERR = 2
_SERVER = """import json, os, sys
import tensorflow as tf
config = json.loads(os.environ["TF_CONFIG"])
task = config["task"]
server = tf.distribute.Server(config["cluster"], job_name=task["type"], task_index=task["index"], protocol=sys.argv[2])
print(sys.argv[1], os.environ["MUSTER_ADDRESS"], os.environ["MUSTER_PORT"], file=sys.stderr, flush=True)
server.join()
"""


class TensorFlowCluster:
    """`targets` maps a name such as /job:ps/task:0 to its address."""

    def __init__(self, job: _client.Job, sizes: dict[str, int], protocol: str, quiet: bool) -> None:
        self.job = job
        self.targets: dict[str, str] = {}
        self._sizes = sizes
        self._protocol = protocol
        self._quiet = quiet
        # Of each role, how many members have succeeded.
        self._done: collections.Counter[str] = collections.Counter()
        self._ready_or_ended = threading.Event()
        self._ending: Error | None = None

    def finished(self) -> bool:
        """Say whether all the tasks of any one job have succeeded. Raise Error if a task has failed first."""
        # The follower sets it after the counts, so it has to be read before them.
        ending = self._ending
        if any(0 < size == self._done[name] for name, size in self._sizes.items()):
            return True
        if ending:
            raise ending
        return False

    def _follow(self) -> None:
        try:
            for member, stream, line in self._lines():
                self._handle_line(member, stream, line.decode(errors="replace"))
            self._ending = Error(f"the cluster has ended: {self.job._explain()}")
        except Error as error:
            self._ending = error
        finally:
            self._ready_or_ended.set()

    def _lines(self) -> Iterator[tuple[str, int, bytes]]:
        """Yield each line of output with its member and its stream, until the job has ended."""
        unfinished: dict[tuple[str, int], bytes] = collections.defaultdict(bytes)
        page: dict[str, Any] = {"cursor": 0, "over": False}
        while not page["over"]:
            page = self.job._follow("output", None, cursor=page["cursor"])
            self.job._bridge.warn(page["warnings"])
            for piece in page["pieces"] or ():
                member = piece.get("member", "")
                stream = piece["stream"]
                data = unfinished[member, stream] + base64.b64decode(piece.get("data", ""))
                *lines, unfinished[member, stream] = data.split(b"\n")
                for line in lines:
                    yield member, stream, line
        for (member, stream), rest in unfinished.items():
            if rest:
                yield member, stream, rest

    def _handle_line(self, member: str, stream: int, line: str) -> None:
        role, _, rank = member.partition(":")
        if stream != _STDERR:
            if not self._quiet:
                print(f"[{member}] {line}", flush=True)
        elif _READY in line:
            host, port = line.split()[-2:]
            if ":" in host:
                host = f"[{host}]"
            self.targets[f"/job:{role}/task:{rank}"] = f"{self._protocol}://{host}:{port}"
            if len(self.targets) == sum(self._sizes.values()):
                self._ready_or_ended.set()
        elif line.endswith(_DONE):
            self._done[role] += 1


def _role(job: Mapping[str, Any] | Any) -> dict[str, Any]:
    """What TensorFlow calls a job is a role of the gang."""
    given = job if isinstance(job, Mapping) else vars(job)
    role = {"cpus": 1.0, "mem": 1024.0, "gpus": 0, "cmd": None, "start": 0, **given}
    if role.keys() != {"name", "num", "cpus", "mem", "gpus", "cmd", "start"}:
        raise InvalidError(f"a job has a name and a num, and may have cpus, mem, gpus and cmd: {job!r}")
    if role["start"]:
        raise InvalidError("muster numbers a job's tasks from 0, so start cannot be set")
    return role


@contextlib.contextmanager
def cluster(
    jobs: Iterable[Mapping[str, Any] | Any] | Mapping[str, Any],
    *,
    client: _client.Client | None = None,
    name: str = "",
    quiet: bool = False,
    env: Mapping[str, str] | None = None,
    volumes: Mapping[str, str] | None = None,
    force_pull_image: bool = False,
    protocol: str = "grpc",
    pool: str = "",
    master: str | None = None,
) -> Iterator[TensorFlowCluster]:
    """Start all tasks together, and stop them when the block is left.

    A job with no `cmd` is bare TensorFlow servers.
    """
    if master:
        raise InvalidError(
            "in place of master, add a pool first: client.add_pool(NAME, on='mesos', arguments=['--master=HOST'], ...)"
        )
    roles = [_role(job) for job in ([jobs] if isinstance(jobs, Mapping) else jobs)]
    description = {
        "jobs": roles,
        "server": [sys.executable, "-c", _SERVER, _READY, protocol],
        "env": [f"{variable}={value}" for variable, value in (env or {}).items()],
        "volumes": [f"{host}:{inside}" for inside, host in (volumes or {}).items()],
        "pull": force_pull_image,
        "pool": pool,
        "ready": _READY,
        "done": _DONE,
    }
    client = client or _client.current()
    job = client._submit(activated_environment(), tensorflow=description, name=name)
    started = TensorFlowCluster(job, {role["name"]: role["num"] for role in roles}, protocol, quiet)
    follower = threading.Thread(target=started._follow, name="muster cluster", daemon=True)
    follower.start()
    with cancelling_on_exit(job):
        started._ready_or_ended.wait()
        # This raises the error of a cluster that has failed before it was ready.
        started.finished()
        yield started
    follower.join()
