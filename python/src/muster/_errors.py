"""The exceptions that muster raises."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._client import Job


class Error(RuntimeError):
    """muster could not do what it was asked to."""


class InvalidError(Error, ValueError):
    """The request was wrong, and nothing was changed."""


class RefusedError(Error, ValueError):
    """One of many jobs was wrong. `jobs` has those before it, which have been submitted. No later one has."""

    def __init__(self, reason: str, jobs: Sequence[Job] = ()) -> None:
        super().__init__(reason)
        self.jobs = list(jobs)


class TooLargeError(Error, ValueError):
    """The files for a node, or those that a call has made there, are over the limit on size."""


class InterpreterError(Error, BrokenProcessPool):
    """The interpreter that was to run a call has crashed, or cannot start."""


class InitializerError(InterpreterError):
    """An executor's initializer has raised an exception, which is the cause of this one."""


class TimeLimitError(Error):
    """A call has run for longer than its `time`."""


class StoppedError(Error):
    """A call that was running has been stopped."""


class RemoteError(Error):
    """An exception on a node. The message holds its traceback there."""
