"""The future of a call, which can also be another call's argument."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from . import _blobs, _values
from ._values import Packed, Pickler

T = TypeVar("T")

_NOT_LOADED: Any = object()


def _same(value: T) -> T:
    return value


class Future(concurrent.futures.Future[T]):
    """A `concurrent.futures.Future`. As an argument of a call it stands for its result, which that call waits for."""

    # The result as it has come, for as long as a call may need it or the script has not loaded it.
    _packed: Packed | None = None
    _size = 0
    _is_input = False
    # The script has asked for the result.
    _is_wanted = False
    # It stops the call, and is None once that has ended.
    _stop: Callable[[], None] | None = None

    def result(self, timeout: float | None = None) -> T:
        self._is_wanted = True
        if super().result(timeout) is _NOT_LOADED:
            with self._condition:
                self._load()
        return self._result  # type: ignore[return-value]

    def _load(self) -> None:
        if self._result is _NOT_LOADED and self._packed:
            self._result = _blobs.load(self._packed)
            self._let_go()

    def add_done_callback(self, fn: Callable[[concurrent.futures.Future[T]], object]) -> None:
        self._is_wanted = True
        super().add_done_callback(fn)

    def _when_done(self, do: Callable[[Any], object]) -> None:
        """Unlike a user's callback, this one is no sign that the result is wanted."""
        super().add_done_callback(do)

    def stop(self) -> None:
        """Cancel the call. If it runs, end its interpreter, and it then fails with StoppedError."""
        if not self.cancel() and (stop := self._stop):
            stop()

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        """PARL's name for `result`."""
        return self.result(timeout if block else 0)

    def get_nowait(self) -> T:
        return self.result(0)

    def empty(self) -> bool:
        """PARL's name for `not done()`."""
        return not self.done()

    def __await__(self) -> Generator[Any, None, T]:
        # It takes long to import, and interpreters do not need it.
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def _set_packed(self, packed: Packed) -> None:
        """A small result that no call needs is loaded at once, so that `exception` tells if that fails."""
        self._packed = packed
        if packed.plain is not None:
            self.set_result(packed.plain[0])
            return
        self._size = packed.size()
        is_lazy = self._is_input or packed.blobs()
        self.set_result(_NOT_LOADED if is_lazy else _blobs.load(packed))
        if not is_lazy:
            with self._condition:
                self._let_go()

    def _let_go(self) -> None:
        if not self._is_input:
            self._packed = None

    def _muster_reduce(self, pickler: Pickler) -> Any:
        with self._condition:
            is_loaded = self._packed is None and self.done() and not self.cancelled() and not self.exception()
            if pickler.defers and not is_loaded:
                self._is_input = True
                pickler.inputs.append(self)
                return _values.input_at, (len(pickler.inputs) - 1,)
        return _same, (self.result(),)
