"""A concurrent.futures.Executor whose calls run on the nodes."""

from __future__ import annotations

import atexit
import concurrent.futures
import copy
import functools
import json
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from . import _blobs, _client, _flags, _printing
from ._calls import Arguments, Call, Function, Limits, function_of
from ._dispatcher import Dispatcher
from ._errors import Error, InvalidError
from ._future import Future
from ._map import Map
from ._supply import Settings
from ._values import pack

T = TypeVar("T")

DEFAULT_MAX_WORKERS = 1024
KEYWORDS = ("max_workers", "initializer", "initargs", "max_tasks_per_child", "client", "idle", "python", "show_output")


class _Kinds:
    """The dispatchers of an executor and of its `options`: one for each set of flags."""

    def __init__(self, client: _client.Client, settings: Settings) -> None:
        self.client = client
        self.settings = settings
        self.dispatchers: dict[str, Dispatcher] = {}
        self.lock = threading.RLock()
        self.is_shut_down = False
        self.has_cancelled = False
        finalizer = weakref.finalize(self, _close, self.dispatchers)
        finalizer.atexit = False  # type: ignore[misc]

    def dispatcher_for(self, flags: dict[str, Any]) -> Dispatcher:
        key = json.dumps(_flags.table(flags, {}), sort_keys=True)
        with self.lock:
            self.check_open()
            if key not in self.dispatchers:
                is_crowded = functools.partial(_one_lacks_room, self.dispatchers)
                dispatcher = Dispatcher(self.client, self.settings._replace(flags=flags), is_crowded)
                dispatcher.start()
                self.dispatchers[key] = dispatcher
                _dispatchers.add(dispatcher)
            return self.dispatchers[key]

    def check_open(self) -> None:
        if self.is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if _script_has_ended:
            raise RuntimeError("cannot schedule new futures after interpreter shutdown")


def _close(dispatchers: dict[str, Dispatcher], abort: Error | None = None) -> None:
    for dispatcher in list(dispatchers.values()):
        dispatcher.close(abort)


def _one_lacks_room(dispatchers: dict[str, Dispatcher]) -> bool:
    return any(each.backlog.pending and not each.interpreters() for each in list(dispatchers.values()))


class Executor(concurrent.futures.Executor):
    """Runs functions in interpreters on the nodes.

    `time` and `retries` are for each call. The other job flags say what each interpreter gets. An interpreter first
    runs `initializer(*initargs)`, and is given back after `idle` seconds with no call. `python` names its program on
    the nodes. With `show_output`, what calls print is also printed here.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        max_tasks_per_child: int | None = None,
        client: _client.Client | None = None,
        idle: float = 10,
        python: str | None = None,
        show_output: bool | None = None,
        **flags: Any,
    ) -> None:
        if max_workers is not None and max_workers < 1:
            raise ValueError("max_workers must be greater than 0")
        if max_tasks_per_child is not None and max_tasks_per_child < 1:
            raise ValueError("max_tasks_per_child must be at least 1")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        first_call = initializer and functools.partial(Call, Function(initializer), Arguments.of(tuple(initargs), {}))
        # Dask reads this, and would otherwise keep as many calls going as this machine has cores.
        self._max_workers = max_workers or DEFAULT_MAX_WORKERS
        settings = Settings({}, python, _printing.is_shown(show_output), first_call, self._max_workers, idle)
        settings = settings._replace(most_calls=max_tasks_per_child or settings.most_calls)
        self._kinds = _Kinds(client or _client.current(), settings)
        with _flags.suggesting(KEYWORDS):
            self._choose({"name": "functions", **flags})

    def _choose(self, flags: dict[str, Any]) -> None:
        self._flags = flags
        rest = {name: value for name, value in flags.items() if name not in ("time", "retries")}
        retries = _flags.check_count("retries", flags.get("retries") or 0)
        if retries and flags.get("at_most_once"):
            raise InvalidError("retries and at_most_once contradict each other: keep one")
        seconds = 0.0
        if flags.get("time") is not None:
            seconds = self._kinds.client._seconds(flags["time"])
            rest.setdefault("min_time", flags["time"])
        self._limits = Limits(retries, seconds)
        self._dispatcher = self._kinds.dispatcher_for(rest)

    def options(self, **flags: Any) -> Executor:
        """Return this executor with other job flags, as in `executor.options(gpus=1).submit(train)`.

        The two share their initializer, and are shut down together.
        """
        other = copy.copy(self)
        with _flags.suggesting(()):
            other._choose({**self._flags, **flags})
        return other

    def put(self, value: T) -> Future[T]:
        """Return a future that stands for the value in any call. Its arrays are read-only there, and shared."""
        future: Future[T] = Future()
        future._is_input = True
        packed = pack((value,), functools.partial(_blobs.stored, self._kinds.client._blob_folder()))
        packed.is_read_only = True
        future._set_packed(packed)
        return future

    def _add(self, call: Call) -> None:
        with self._kinds.lock:
            self._kinds.check_open()
            self._dispatcher.add(call)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        try:
            call = Call(function_of(fn), Arguments.of(args, kwargs), self._limits)
        except Exception as error:
            # As with a ProcessPoolExecutor, what cannot be pickled fails only its own call.
            self._kinds.check_open()
            failed: Future[T] = Future()
            failed.set_exception(error)
            return failed
        self._add(call)
        return call.future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """The input may be endless. Short calls travel together by themselves, so `chunksize` is not needed."""
        if chunksize < 1 or buffersize is not None and buffersize < 1:
            raise ValueError("chunksize and buffersize must be at least 1")
        self._kinds.check_open()
        deadline = None if timeout is None else time.monotonic() + timeout
        function, limits = function_of(fn), self._limits
        calls = (Call(function, Arguments.of(arguments, {}), limits) for arguments in zip(*iterables))
        feeder = _Feeder(self)
        mapped = Map(calls, feeder.add, feeder.interpreters, buffersize)
        if not mapped.start(iterables) and not buffersize:
            _unread_maps[mapped] = self._kinds
        return mapped.results(deadline, functools.partial(_unread_maps.pop, mapped, None))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        kinds = self._kinds
        kinds.has_cancelled = kinds.has_cancelled or cancel_futures
        try:
            _settle_maps(kinds, submits=not cancel_futures)
        finally:
            with kinds.lock:
                kinds.is_shut_down = True
            _close(kinds.dispatchers)
        dispatchers = list(kinds.dispatchers.values())
        for dispatcher in dispatchers if cancel_futures else ():
            dispatcher.backlog.cancel()
        if wait and all(threading.current_thread() is not dispatcher.thread for dispatcher in dispatchers):
            for dispatcher in dispatchers:
                dispatcher.thread.join()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            _settle_maps(self._kinds, submits=False)
        # Ctrl-C does not reach the nodes, as it would local processes.
        if interruption := _interruption(kind):
            _close(self._kinds.dispatchers, interruption)
        self.shutdown()


class _Feeder:
    """Submits a map's calls. One that is read on after its executor's end gets interpreters of its own."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def add(self, call: Call) -> None:
        old = self._executor._kinds
        if old.has_cancelled:
            call.future.cancel()
            return
        if old.is_shut_down:
            self._executor = copy.copy(self._executor)
            self._executor._kinds = _Kinds(old.client, old.settings)
            self._executor._choose(self._executor._flags)
        self._executor._add(call)

    def interpreters(self) -> int:
        return self._executor._dispatcher.interpreters()


def _interruption(kind: type[BaseException] | None) -> Error | None:
    return Error("the script has been interrupted") if kind is KeyboardInterrupt else None


_dispatchers: weakref.WeakSet[Dispatcher] = weakref.WeakSet()
# These have input left, and nobody has asked for a result. They may have been made only for what their calls do.
_unread_maps: dict[Map, _Kinds] = {}
_script_has_ended = False


def _settle_maps(kinds: _Kinds, submits: bool) -> None:
    for mapped, owner in list(_unread_maps.items()):
        if owner is not kinds:
            continue
        _unread_maps.pop(mapped, None)
        if submits:
            mapped.submit_rest()


@atexit.register
def _finish_calls() -> None:
    """As with any executor, a script does not end before its calls. This runs before the clients are closed."""
    global _script_has_ended
    failure = getattr(sys, "last_type", None)
    for kinds in set(_unread_maps.values()):
        _settle_maps(kinds, submits=failure is None)
    for dispatcher in list(_dispatchers):
        dispatcher.close(abort=_interruption(failure))
    for dispatcher in list(_dispatchers):
        dispatcher.thread.join()
    _script_has_ended = True


os.register_at_fork(after_in_child=_unread_maps.clear)
