"""Calls and their results, as bytes."""

from __future__ import annotations

import marshal
import pickle
import threading
import types
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any

from . import _pickling
from ._errors import RemoteError
from ._worker import FUNCTION, RESULT, check_size


class _Thread(threading.local):
    # An object that is being unpickled is a copy, and no new actor.
    unpickling = False


thread = _Thread()


class Function:
    """A function as it is now, with the globals that it uses."""

    def __init__(self, function: Callable[..., Any]) -> None:
        pickled = _pickling.dumps(function)
        # An interpreter keeps a plain function, so that what it puts in its globals stays warm.
        kept = isinstance(function, types.FunctionType) and not function.__closure__ and len(pickled) < 1 << 20
        check_size("the function", len(pickled))
        self.start = FUNCTION.pack(len(pickled), kept) + pickled
        self.kind: Hashable = getattr(function, "__code__", None) or hash(pickled)


class Call:
    __slots__ = ("fault", "future", "kind", "losses", "payload", "started", "wraps")

    def __init__(self, future: Future[Any], function: Function, arguments: Any, keywords: Any, wraps: bool = False) -> None:
        """With `wraps`, any exception arrives as a RemoteError."""
        self.future, self.kind, self.wraps = future, function.kind, wraps
        self.payload = function.start + _pickling.dumps((arguments, keywords))
        self.started, self.losses = False, 0
        # It takes the place of a result whose files are lost.
        self.fault: Exception | None = None
        check_size("the call", len(self.payload))

    def start(self) -> bool:
        """Return False if it has been cancelled."""
        self.started = self.started or self.future.set_running_or_notify_cancel()
        return self.started

    def fail(self, error: BaseException) -> None:
        if self.start():
            self.future.set_exception(error)

    def finish(self, kind: int, answer: bytes) -> None:
        try:
            if self.fault and kind == RESULT:
                raise self.fault
            value = _loads(answer) if kind == RESULT else self._exception(*marshal.loads(answer))
        except BaseException as error:
            self.future.set_exception(error)
        else:
            (self.future.set_result if kind == RESULT else self.future.set_exception)(value)

    def _exception(self, text: str, pickled: bytes) -> BaseException:
        remote = RemoteError(text.rstrip())
        try:
            original: BaseException = _loads(pickled)
        except Exception:
            return remote
        if self.wraps:
            remote.__cause__ = original
            return remote
        original.__cause__ = remote
        return original


def _loads(pickled: bytes) -> Any:
    thread.unpickling = True
    try:
        return pickle.loads(pickled)
    finally:
        thread.unpickling = False
