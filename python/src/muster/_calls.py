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

# An interpreter keeps no function that is larger than this.
MOST_KEPT_BYTES = 1 << 20


class _Thread(threading.local):
    # An object that is being unpickled is a copy, and no new actor.
    unpickling = False


thread = _Thread()


class Function:
    """A function as it is now, with the globals that it uses."""

    def __init__(self, function: Callable[..., Any]) -> None:
        pickled = _pickling.dumps(function)
        check_size("the function", len(pickled))
        # An interpreter keeps a plain function, so that what it puts in its globals stays warm.
        is_plain = isinstance(function, types.FunctionType) and not function.__closure__
        is_kept = is_plain and len(pickled) < MOST_KEPT_BYTES
        # The payload of each of its calls starts with this.
        self.prefix = FUNCTION.pack(len(pickled), is_kept) + pickled
        # Calls of one kind are expected to take about as long as each other.
        self.kind: Hashable = getattr(function, "__code__", None) or hash(pickled)


class Call:
    """A function with its arguments, and the future that gets the result."""

    __slots__ = ("files_error", "future", "kind", "losses", "payload", "started", "wraps")

    def __init__(
        self, future: Future[Any], function: Function, arguments: Any, keywords: Any, wraps: bool = False
    ) -> None:
        """With `wraps`, any exception arrives as a RemoteError."""
        self.future = future
        self.kind = function.kind
        self.wraps = wraps
        self.payload = function.prefix + _pickling.dumps((arguments, keywords))
        self.started = False
        # How many times its interpreter has ended while it ran.
        self.losses = 0
        # It takes the place of a result whose files are lost.
        self.files_error: Exception | None = None
        check_size("the call", len(self.payload))

    def start(self) -> bool:
        """Mark it as running, or return False if it has been cancelled."""
        self.started = self.started or self.future.set_running_or_notify_cancel()
        return self.started

    def fail(self, error: BaseException) -> None:
        if self.start():
            self.future.set_exception(error)

    def finish(self, kind: int, answer: bytes) -> None:
        """Take the interpreter's answer, which is a RESULT or a FAILURE."""
        if kind == RESULT and self.files_error:
            self.future.set_exception(self.files_error)
            return
        try:
            value = _loads(answer) if kind == RESULT else self._exception(*marshal.loads(answer))
        except BaseException as error:
            self.future.set_exception(error)
            return
        if kind == RESULT:
            self.future.set_result(value)
        else:
            self.future.set_exception(value)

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
