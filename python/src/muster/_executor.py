from __future__ import annotations

import atexit
import concurrent.futures
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from . import _client
from ._calls import Call, Function
from ._crew import Crew
from ._errors import Error

T = TypeVar("T")

USUAL_MOST_WORKERS = 1024


class Executor(concurrent.futures.Executor):
    """Runs functions in interpreters on the nodes. The keywords are job flags, and say what each interpreter gets.

    An interpreter is given back after `idle` seconds with no call. `python` names its program on the nodes.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        client: _client.Client | None = None,
        idle: float = 10,
        python: str | None = None,
        **flags: Any,
    ) -> None:
        if max_workers is not None and max_workers < 1:
            raise ValueError("max_workers must be greater than 0")
        self._crew = Crew(client or _client.current(), {"name": "functions", **flags}, python, max_workers or USUAL_MOST_WORKERS, idle)
        self._lock, self._shut = threading.Lock(), False
        self._crew.start()
        weakref.finalize(self, self._crew.close).atexit = False  # type: ignore[misc]
        _crews.add(self._crew)

    def _add(self, function: Function, arguments: Any, keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        call = Call(future, function, arguments, keywords)
        with self._lock:
            if self._shut:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._crew.add(call)
        return future

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self._add(Function(fn), args, kwargs)

    def map(
        self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: float | None = None, chunksize: int = 1, **others: Any
    ) -> Iterator[T]:
        """Short calls travel together by themselves, so `chunksize` is not needed."""
        if others:
            return super().map(fn, *iterables, timeout=timeout, **others)
        deadline, function = None if timeout is None else time.monotonic() + timeout, Function(fn)
        return _in_order([self._add(function, arguments, {}) for arguments in zip(*iterables)][::-1], deadline)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._shut = True
        for call in self._crew.pending.copy() if cancel_futures else ():
            call.future.cancel()
        self._crew.close()
        if wait and threading.current_thread() is not self._crew.thread:
            self._crew.thread.join()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Ctrl-C does not reach the nodes, as it would local processes.
        self._crew.close(abandon=_interruption(kind))
        self.shutdown()


def _interruption(kind: type[BaseException] | None) -> Error | None:
    return Error("the script has been interrupted") if kind is KeyboardInterrupt else None


def _in_order(last_first: list[Future[T]], deadline: float | None) -> Iterator[T]:
    try:
        while last_first:
            yield last_first[-1].result(None if deadline is None else deadline - time.monotonic())
            last_first.pop()
    finally:
        for future in last_first:
            future.cancel()


_crews: weakref.WeakSet[Crew] = weakref.WeakSet()


@atexit.register
def _finish_calls() -> None:
    """As with any executor, a script does not end before its calls. This runs before the clients are closed."""
    for crew in list(_crews):
        crew.close(abandon=_interruption(getattr(sys, "last_type", None)))
        crew.thread.join()
