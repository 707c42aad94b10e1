"""The jobs of one kind of interpreter. Each interpreter is a task, so the server decides where and when it runs."""

from __future__ import annotations

import collections
import contextlib
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _flags, _interpreter
from ._bridge import Listener
from ._calls import Call
from ._client import Client, Job
from ._errors import Error


class Settings(NamedTuple):
    flags: dict[str, Any]
    python: str | None
    shows_output: bool
    # It makes the call that each interpreter runs before any other.
    first_call: Callable[[], Call] | None = None
    most_interpreters: int = 1
    idle_s: float = math.inf
    most_calls: int = sys.maxsize
    # These two are for an actor, whose id this is.
    actor: str = ""
    restarts: int = 0


class Supply:
    """Asks for interpreters, and counts those that are on their way."""

    def __init__(self, client: Client, settings: Settings, listener: Listener) -> None:
        self._client = client
        self._is_actor = bool(settings.actor)
        self._flags = {**settings.flags, "command": _interpreter.command(settings.python)}
        self._listener = listener
        # Of each job, how many tasks have neither connected nor ended.
        self.starting: collections.Counter[int] = collections.Counter()
        # The jobs whose unplaced tasks have been cancelled, as they are not needed.
        self.withdrawn: set[int] = set()

    def starting_jobs(self) -> list[int]:
        return [job for job, tasks in self.starting.items() if tasks > 0]

    def coming(self) -> int:
        return sum(tasks for job, tasks in self.starting.items() if job not in self.withdrawn)

    def request(self, count: int) -> None:
        if self._is_actor:
            job = self._client._submit(table=_flags.table(self._flags, {}), serves="actor")
        else:
            job = self._client._submit(table=_flags.table({**self._flags, "array": range(count)}, {}), serves="calls")
        self.starting[job.id] = count
        self._client._bridge.listen(job.id, self._listener)

    def withdraw(self) -> None:
        for job in self.starting_jobs():
            if job not in self.withdrawn:
                self.withdrawn.add(job)
                self._client._bridge.call("cancel", target=str(job), unplaced=True)

    def end(self, job: int, task: int) -> None:
        Job(self._client._bridge, job).cancel(task)

    def end_all(self) -> None:
        with contextlib.suppress(Error):
            for job in self.starting:
                Job(self._client._bridge, job).cancel()
