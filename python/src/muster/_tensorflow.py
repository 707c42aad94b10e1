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
from ._clusters import own_programs_first, until_exit
from ._errors import Error, InvalidError

_READY, _DONE = "muster: this member is at", "muster: this member has finished"
_STDERR = 2
_SERVER = """import json, os, sys
import tensorflow as tf
config = json.loads(os.environ["TF_CONFIG"])
server = tf.distribute.Server(config["cluster"], job_name=config["task"]["type"], task_index=config["task"]["index"], protocol=sys.argv[2])
print(sys.argv[1], os.environ["MUSTER_ADDRESS"], os.environ["MUSTER_PORT"], file=sys.stderr, flush=True)
server.join()
"""


class TensorFlowCluster:
    """`targets` maps a name such as /job:ps/task:0 to its address."""

    def __init__(self, job: _client.Job, sizes: dict[str, int], protocol: str, quiet: bool) -> None:
        self.job = job
        self.targets: dict[str, str] = {}
        self._sizes, self._protocol, self._quiet = sizes, protocol, quiet
        self._done: collections.Counter[str] = collections.Counter()
        self._settled = threading.Event()
        self._ending: Error | None = None

    def finished(self) -> bool:
        """Say whether all the tasks of any one job have succeeded. Raise Error if a task has failed first."""
        ending = self._ending
        if any(0 < size == self._done[name] for name, size in self._sizes.items()):
            return True
        if ending:
            raise ending
        return False

    def _follow(self) -> None:
        unfinished: dict[tuple[str, int], bytes] = collections.defaultdict(bytes)
        page: dict[str, Any] = {"cursor": 0, "over": False}
        try:
            while not page["over"]:
                page = self.job._follow("output", None, cursor=page["cursor"])
                self.job._bridge.warn(page["warnings"])
                for piece in page["pieces"] or ():
                    source = (piece.get("member", ""), piece["stream"])
                    *lines, unfinished[source] = (unfinished[source] + base64.b64decode(piece.get("data", ""))).split(b"\n")
                    for line in lines:
                        self._take(*source, line.decode(errors="replace"))
            for source, rest in unfinished.items():
                if rest:
                    self._take(*source, rest.decode(errors="replace"))
            self._ending = Error(f"the cluster has ended: {self.job._explain()}")
        except Error as error:
            self._ending = error
        finally:
            self._settled.set()

    def _take(self, member: str, stream: int, line: str) -> None:
        role, _, rank = member.partition(":")
        if stream == _STDERR and _READY in line:
            host, port = line.split()[-2:]
            self.targets[f"/job:{role}/task:{rank}"] = f"{self._protocol}://{f'[{host}]' if ':' in host else host}:{port}"
            if len(self.targets) == sum(self._sizes.values()):
                self._settled.set()
        elif stream == _STDERR and line.endswith(_DONE):
            self._done[role] += 1
        elif stream != _STDERR and not self._quiet:
            print(f"[{member}] {line}", flush=True)


def _role(job: Mapping[str, Any] | Any) -> dict[str, Any]:
    role = {"cpus": 1.0, "mem": 1024.0, "gpus": 0, "cmd": None, "start": 0, **(job if isinstance(job, Mapping) else vars(job))}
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
    """Start all tasks together, and stop them when the block is left. A job with no `cmd` is bare TensorFlow servers."""
    if master:
        raise InvalidError("in place of master, add a pool first: client.add_pool(NAME, on='mesos', arguments=['--master=HOST'], ...)")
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
    job = (client or _client.current())._submit(own_programs_first(), tensorflow=description, name=name)
    started = TensorFlowCluster(job, {role["name"]: role["num"] for role in roles}, protocol, quiet)
    follower = threading.Thread(target=started._follow, name="muster cluster", daemon=True)
    follower.start()
    with until_exit(job):
        started._settled.wait()
        started.finished()
        yield started
    follower.join()
