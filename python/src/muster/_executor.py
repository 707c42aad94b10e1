"""A concurrent.futures.Executor whose calls run on the nodes."""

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
from ._dispatcher import Dispatcher
from ._errors import Error

T = TypeVar("T")

DEFAULT_MAX_WORKERS = 1024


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
        self._dispatcher = Dispatcher(
            client or _client.current(),
            {"name": "functions", **flags},
            python,
            most_interpreters=max_workers or DEFAULT_MAX_WORKERS,
            idle_s=idle,
        )
        self._lock = threading.Lock()
        self._is_shut_down = False
        self._dispatcher.start()
        finalizer = weakref.finalize(self, self._dispatcher.close)
        finalizer.atexit = False  # type: ignore[misc]
        _dispatchers.add(self._dispatcher)

    def _add(self, function: Function, arguments: Any, keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        call = Call(future, function, arguments, keywords)
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._dispatcher.add(call)
        return future

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self._add(Function(fn), args, kwargs)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        **others: Any,
    ) -> Iterator[T]:
        """Short calls travel together by themselves, so `chunksize` is not needed."""
        if others:
            return super().map(fn, *iterables, timeout=timeout, **others)
        deadline = None if timeout is None else time.monotonic() + timeout
        # The inherited method would pickle the function again for each call.
        function = Function(fn)
        futures = [self._add(function, arguments, {}) for arguments in zip(*iterables)]
        futures.reverse()
        return _in_order(futures, deadline)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut_down = True
        if cancel_futures:
            for call in self._dispatcher.pending.copy():
                call.future.cancel()
        self._dispatcher.close()
        if wait and threading.current_thread() is not self._dispatcher.thread:
            self._dispatcher.thread.join()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Ctrl-C does not reach the nodes, as it would local processes.
        self._dispatcher.close(abort=_interruption(kind))
        self.shutdown()


def _interruption(kind: type[BaseException] | None) -> Error | None:
    return Error("the script has been interrupted") if kind is KeyboardInterrupt else None


def _in_order(last_first: list[Future[T]], deadline: float | None) -> Iterator[T]:
    """Yield the results, and drop each future as soon as it has been used. Cancel those that are not."""
    try:
        while last_first:
            yield last_first[-1].result(None if deadline is None else deadline - time.monotonic())
            last_first.pop()
    finally:
        for future in last_first:
            future.cancel()


_dispatchers: weakref.WeakSet[Dispatcher] = weakref.WeakSet()


@atexit.register
def _finish_calls() -> None:
    """As with any executor, a script does not end before its calls. This runs before the clients are closed."""
    for dispatcher in list(_dispatchers):
        dispatcher.close(abort=_interruption(getattr(sys, "last_type", None)))
        dispatcher.thread.join()
