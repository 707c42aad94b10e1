"""The client, and the jobs that it submits."""

from __future__ import annotations

import atexit
import base64
import contextlib
import dataclasses
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Union

from . import _blobs, _bundles, _flags
from ._bridge import LONGEST_WAIT_S, Bridge
from ._ends import Ends
from ._errors import Error, InvalidError, RefusedError

Path = Union[str, "os.PathLike[str]"]
Command = Union[str, Sequence[Any], None]
# An index, several, or what follows the dot in JOB.RANGES or JOB.NAME.
Tasks = Union[int, str, Iterable[int], None]

# So many jobs go into one request, which the server stores with one sync.
JOBS_PER_REQUEST = 1000


class Task:
    """An entry of a graph. `after` names other entries."""

    def __init__(self, name: str, command: Command = None, **flags: Any) -> None:
        self._flags = {"name": name, "command": command, **flags}


class Spec:
    """A job for `submit_many`. It takes what `submit` does, or a list of Task as `submit_graph` does.

    `must_fit` refuses the job if no node or pool can hold one of its tasks, where it would otherwise wait.
    """

    def __init__(
        self, command: Command | Iterable[Task] = None, *, resume: bool = False, must_fit: bool = False, **flags: Any
    ) -> None:
        items: dict[str, Any] = {}
        table = _table(command, flags, items)
        self._fields = {"table": table, "items": items, "resume": resume, "must_fit": must_fit}


@dataclasses.dataclass(frozen=True)
class Result:
    """How a task has ended. The fields are those of `muster tasks --json`."""

    index: int
    name: str
    item: str
    state: str
    exit_code: int | None
    reason: str
    node: str
    attempts: int
    alternative: int | None = None
    columns: dict[str, str] = dataclasses.field(default_factory=dict, hash=False)


@dataclasses.dataclass(frozen=True)
class Planned:
    """A task that would run, and why. `commands` has a line for a shell, or one for each member of a gang."""

    index: int
    name: str
    commands: list[str]
    reason: str


class Job:
    """A submitted job."""

    def __init__(self, bridge: Bridge, number: int) -> None:
        self._bridge = bridge
        self.id = number

    def __repr__(self) -> str:
        return f"<muster job {self.id}>"

    def __str__(self) -> str:
        return str(self.id)

    def _follow(self, do: str, deadline: float | None, **fields: Any) -> Any:
        """Make a request that waits a little for the job to change."""
        seconds = LONGEST_WAIT_S
        if deadline is not None:
            seconds = min(seconds, max(0, deadline - time.monotonic()))
        return self._bridge.call(do, deadline, target=str(self.id), seconds=seconds, **fields)

    def _check_deadline(self, deadline: float | None) -> None:
        if deadline is not None and time.monotonic() >= deadline:
            raise TimeoutError(f"job {self.id} has not finished")

    @property
    def state(self) -> str:
        """One of waiting, running, succeeded, failed and cancelled."""
        return str(self._bridge.call("watch", target=str(self.id))["Job"]["state"])

    def wait(self, timeout: float | None = None) -> str:
        """Return the state in which it ends, or raise TimeoutError after so many seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            update = self._follow("watch", deadline)
            if update["State"] not in ("waiting", "running"):
                return str(update["State"])
            self._bridge.warn(update["Warnings"])
            self._check_deadline(deadline)

    def results(self, timeout: float | None = None) -> Iterator[Result]:
        """Yield each task once, as it ends."""
        deadline = None if timeout is None else time.monotonic() + timeout
        names = [field.name for field in dataclasses.fields(Result)]
        page: dict[str, Any] = {"seen": None, "more": True}
        while page["more"]:
            page = self._follow("results", deadline, seen=page["seen"])
            self._bridge.warn(page["warnings"])
            if not page["tasks"] and page["more"]:
                self._check_deadline(deadline)
            for task in page["tasks"] or ():
                task.setdefault("columns", {})
                yield Result(*(task.get(name) for name in names))

    def logs(self, task: Tasks = None, *, stderr: bool = False, attempt: int | None = None) -> str:
        """Return the output so far of some tasks, by their indices or name, or of all in order.

        `attempt`, counting from 1, takes the place of the latest.
        """
        if attempt is not None and attempt < 1:
            raise InvalidError("attempts are numbered from 1")
        target = _flags.target(self.id, task)
        if target is None:
            return ""
        encoded = self._bridge.call("logs", target=target, stderr=stderr, attempt=attempt)
        return base64.b64decode(encoded).decode(errors="replace")

    def show(self, task: int | str | None = None) -> dict[str, Any]:
        """Describe a task, by its index or name, as `muster show --json` does. A job of one task needs neither."""
        return dict(self._bridge.call("show", target=_flags.target(self.id, task)))

    def usage(self) -> dict[str, Any]:
        """Return what it has cost, as `muster usage --json` does."""
        return dict(self._bridge.call("usage", jobs=[str(self.id)]))

    def cancel(self, task: Tasks = None, *, constraint: str | None = None) -> int:
        """Cancel some tasks, or all that have not ended, and return how many. `constraint` is as for `-c`."""
        return self._change("cancel", task, constraint=constraint)

    def retry(self, task: Tasks = None, *, constraint: str | None = None, succeeded: bool = False, **flags: Any) -> int:
        """Run again what has failed or was cancelled, and return how many tasks. It chooses as `cancel` does.

        `succeeded` also runs those that have. The other keywords are the flags of `muster retry`, such as `mem`.
        """
        for name in ("mem", "time"):
            if _flags.is_several(flags.get(name)):
                flags[name] = ",".join(map(_flags.word, flags[name]))
        return self._change("retry", task, constraint=constraint, succeeded=succeeded, flags=_flags.pairs(flags))

    def _change(self, do: str, task: Tasks, **fields: Any) -> int:
        target = _flags.target(self.id, task)
        return 0 if target is None else int(self._bridge.call(do, target=target, **fields))

    def _explain(self) -> str:
        why = self._bridge.call("why", target=str(self.id))
        failures = [f"{failure['reason']}\n{failure['examples'][0]['stderr']}" for failure in why["failures"]]
        return "\n".join(failures or why["reasons"]).strip() or why["job"]["state"]


class Client:
    """Uses the workspace's server or, as `muster run` does, starts one that lasts until it is closed.

    `files` has patterns for the files that its functions and actors need, besides its modules.
    """

    _pid: int
    # It is "" until a job has been submitted.
    _used_workspace: str

    def __init__(self, workspace: Path | None = None, *, here: bool = False, files: Iterable[str] = ()) -> None:
        self._files = [files] if isinstance(files, str) else list(files)
        flags = [f"--here={here}", f"--workspace={os.fspath(workspace or '')}"]
        # A forked process uses its parent's server, and so shares the nodes with it.
        parents = [client for client in _clients if client._pid != os.getpid() and client._used_workspace]
        if parents and workspace is None:
            flags = ["--join", f"--workspace={parents[-1]._used_workspace}"]
            self._files = self._files or parents[-1]._files
        for pattern in self._files:
            _bundles.matching(pattern)
        self._bridge = Bridge(flags)
        self._pid = os.getpid()
        self._used_workspace = ""
        self._folder_of_blobs = ""
        _clients.append(self)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release its interpreters, actors and clusters, and stop the server if it has started one."""
        with _lock:
            if self in _clients:
                _clients.remove(self)
        # Futures outlive their client, and the bridge would remove their files.
        if self._pid == os.getpid() and self._folder_of_blobs and _blobs.has_files_in(self._folder_of_blobs):
            with contextlib.suppress(Error):
                self._bridge.call("keep_blobs")
                _kept_folders.append(self._folder_of_blobs)
        self._bridge.close()

    @property
    def workspace(self) -> str:
        return os.fsdecode(base64.b64decode(self._bridge.call("workspace")))

    def add_pool(
        self, name: str, *, on: str, arguments: Sequence[str] = (), replace: bool = False, **flags: Any
    ) -> None:
        """Add a pool, with the flags of `muster pool add`. `arguments` are the batch system's own.

        If the workspace has that pool with other settings, it raises InvalidError, unless `replace` is set.
        """
        words = [_flags.word(argument) for argument in arguments]
        pairs = _flags.pairs({"on": on, **flags})
        self._bridge.call("add_pool", name=name, flags=pairs, arguments=words, replace=replace)

    def submit(self, command: Command = None, *, resume: bool = False, **flags: Any) -> Job:
        """Submit a list of words, or a string for the shell. The keywords are the job flags.

        `alternatives` stands for `--or`, as in `gpus=1, alternatives=[{"cpus": 16}]`.
        """
        items: dict[str, Any] = {}
        return self._submit(table=_flags.table({"command": command, **flags}, items), items=items, resume=resume)

    def submit_graph(self, tasks: Iterable[Task], *, resume: bool = False, **flags: Any) -> Job:
        """Submit tasks that depend on each other. The keywords are the job's, and the tasks' defaults."""
        items: dict[str, Any] = {}
        return self._submit(table=_graph_table(tasks, flags, items), items=items, resume=resume)

    def submit_many(
        self, specs: Iterable[Spec], *, environment: Mapping[str, str] | None = None, attached: bool = False
    ) -> list[Job]:
        """Submit jobs in their order, a thousand at a time. The first that is wrong raises RefusedError.

        `environment` takes the place of `os.environ`. Jobs that are `attached` are cancelled when the client closes,
        or when the script dies.
        """
        listed = list(specs)
        if not all(isinstance(spec, Spec) for spec in listed):
            raise InvalidError("submit_many takes a list of muster.Spec")
        surroundings = _surroundings(os.environ if environment is None else environment)
        jobs: list[Job] = []
        for first in range(0, len(listed), JOBS_PER_REQUEST):
            many = [spec._fields for spec in listed[first : first + JOBS_PER_REQUEST]]
            answer = self._bridge.call("submit_many", id=uuid.uuid4().hex, many=many, attached=attached, **surroundings)
            self._bridge.warn(answer["warnings"])
            jobs += [Job(self._bridge, number) for number in answer["jobs"]]
            if "refusal" in answer:
                raise RefusedError(answer["refusal"], jobs)
        return jobs

    def dry_run(self, command: Command | Iterable[Task] = None, *, resume: bool = False, **flags: Any) -> list[Planned]:
        """Return the tasks that `submit` would run, or `submit_graph` for a list of Task, and change nothing."""
        items: dict[str, Any] = {}
        table = _table(command, flags, items)
        tasks = self._bridge.call("dry_run", table=table, items=items, resume=resume, **_surroundings(os.environ))
        return [Planned(**task) for task in tasks]

    def job(self, name: int | str) -> Job:
        """Find a job by its number, its name or "last"."""
        return Job(self._bridge, self._bridge.call("watch", target=str(name))["Job"]["id"])

    def jobs(
        self,
        *,
        state: str | Iterable[str] | None = None,
        ids: Iterable[Job | int] | None = None,
        name: str = "",
        name_prefix: str = "",
        newest: int | None = None,
    ) -> list[dict[str, Any]]:
        """Return the jobs that meet all that is given, oldest first, with the fields of `muster jobs --json`."""
        states = [state] if isinstance(state, str) else None if state is None else list(state)
        numbers = _numbers(ids)
        if states == [] or numbers == [] or newest == 0:
            return []
        chosen = {"states": states, "ids": numbers, "name": name, "nameprefix": name_prefix, "newest": newest}
        return list(self._bridge.call("jobs", filter=chosen))

    def ends(
        self,
        cursor: str | None = None,
        *,
        ids: Iterable[Job | int] | None = None,
        name: str = "",
        name_prefix: str = "",
    ) -> Ends:
        """Follow the tasks of all jobs, or of some, as they end: from now on, or from a cursor ("" is the start)."""
        numbers = _numbers(ids)
        if numbers == []:
            raise InvalidError("ids is empty, so no task would ever end")
        if cursor is None:
            cursor = self._bridge.call("end_cursor")
        return Ends(self._bridge, cursor, {"ids": numbers, "name": name, "nameprefix": name_prefix})

    def pools(self) -> list[dict[str, Any]]:
        """Return the pools that the server can use, with the fields of `muster pools --json`."""
        return list(self._bridge.call("pools") or ())

    def show(self, task: str) -> dict[str, Any]:
        """Describe the task JOB.INDEX, as `muster show --json` does. It starts no server."""
        return dict(self._bridge.call("show", target=str(task)))

    def usage(self, *jobs: Job | int | str) -> dict[str, Any]:
        """Return what some jobs, or all, have cost, as `muster usage --json` does. It starts no server."""
        return dict(self._bridge.call("usage", jobs=[str(job) for job in jobs]))

    def wait(self, timeout: float | None = None) -> dict[int, str]:
        """Wait as `muster wait` does with no job, and return each job's final state by its number."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            unfinished = self._bridge.call("to_await") or []
            for job in unfinished:
                Job(self._bridge, job["id"]).wait(None if deadline is None else max(0, deadline - time.monotonic()))
            if unfinished:
                continue
            states = {job["id"]: job["state"] for job in self._bridge.call("batch") or ()}
            if not any(state in ("waiting", "running") for state in states.values()):
                return states

    def _submit(self, variables: Mapping[str, str] = os.environ, **fields: Any) -> Job:
        answer = self._bridge.call("submit", id=uuid.uuid4().hex, **fields, **_surroundings(variables))
        self._bridge.warn(answer["warnings"])
        self._used_workspace = self._used_workspace or self.workspace
        return Job(self._bridge, answer["job"])

    def _blob_folder(self) -> str:
        if not self._folder_of_blobs:
            self._folder_of_blobs = os.fsdecode(base64.b64decode(self._bridge.call("blob_folder")))
        return self._folder_of_blobs

    def _seconds(self, time: Any) -> float:
        written = _flags.word(time)
        if written not in _times:
            _times[written] = self._bridge.call("seconds", name=written)
        return _times[written]


def _numbers(jobs: Iterable[Job | int] | None) -> list[int] | None:
    return None if jobs is None else [job.id if isinstance(job, Job) else job for job in jobs]


def _table(command: Command | Iterable[Task], flags: Mapping[str, Any], items: dict[str, Any]) -> dict[str, Any]:
    """Return the table of a command, or of a list of Task."""
    listed: list[Any] = list(command) if command is not None and _flags.is_several(command) else []
    if listed and isinstance(listed[0], Task):
        return _graph_table(listed, flags, items)
    return _flags.table({"command": listed or command, **flags}, items)


def _graph_table(tasks: Iterable[Task], flags: Mapping[str, Any], items: dict[str, Any]) -> dict[str, Any]:
    tasks = list(tasks)
    if not all(isinstance(task, Task) for task in tasks):
        raise InvalidError("a graph is a list of muster.Task; to submit a job file, run `muster submit -f FILE`")
    return {**_flags.table(flags, items), "task": [_flags.table(task._flags, items) for task in tasks]}


def _surroundings(variables: Mapping[str, str]) -> dict[str, Any]:
    environment = [_flags.raw(f"{name}={value}") for name, value in variables.items()]
    return {"folder": _flags.raw(os.getcwd()), "environment": environment, "umask": _umask()}


def _umask() -> int:
    """Read it from /proc if possible. os.umask has to change it for a moment, which affects other threads' files."""
    with contextlib.suppress(OSError, IndexError), open("/proc/self/status", "rb") as status:
        return int(status.read().split(b"\nUmask:")[1].split()[0], 8)
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


_clients: list[Client] = []
_lock = threading.RLock()
_kept_folders: list[str] = []
_times: dict[str, float] = {}


def current() -> Client:
    """Return the newest client that is open, or else one that lasts as long as the script."""
    with _lock:
        own = [client for client in _clients if client._pid == os.getpid()]
        return own[-1] if own else Client()


@atexit.register
def _close_all() -> None:
    for client in reversed(_clients.copy()):
        client.close()
    while _kept_folders:
        shutil.rmtree(_kept_folders.pop(), ignore_errors=True)


def _leave_to_parent() -> None:
    global _lock
    # A thread that the child lacks may have held it.
    _lock = threading.RLock()
    _kept_folders.clear()


os.register_at_fork(after_in_child=_leave_to_parent)
