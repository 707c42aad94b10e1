"""Calls, as the script holds them until they have ended."""

from __future__ import annotations

import marshal
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from . import _blobs
from ._errors import RemoteError, StoppedError
from ._future import Future
from ._setup import CALL, KEPT, TIMED, message
from ._values import PLAIN_TYPES, Packed, pack, unpack

# Up to this version, marshal gives equal values the same bytes.
REPEATABLE_MARSHAL = 2


class Function:
    """A function as it is now, with the globals that it uses."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.packed = pack([function], _blobs.snapshot, defers=True)
        # An interpreter keeps a plain function, so that what it puts in its globals stays warm.
        is_plain = isinstance(function, types.FunctionType) and not function.__closure__
        self.bits = KEPT if is_plain or _is_built_in(function) else 0
        # Calls of one kind are expected to take about as long as each other.
        self.kind = hash(getattr(function, "__code__", None) or self.packed.pieces[0])
        self._described = b""

    def describe(self) -> bytes:
        self._described = self._described or marshal.dumps(self.packed.describe(), REPEATABLE_MARSHAL)
        return self._described


def _is_built_in(function: Any) -> bool:
    return isinstance(function, types.BuiltinFunctionType) and isinstance(function.__self__, types.ModuleType)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _is_constant(value: Any) -> bool:
    is_imported = isinstance(value, types.ModuleType) and sys.modules.get(value.__name__) is value
    return is_imported or type(value) in PLAIN_TYPES or type(value) in (str, bytes)


class _Remembered(NamedTuple):
    function: Function
    names: list[str]
    state: list[Any]
    # The submodules that a function imports on a node are those that have been imported here.
    modules: int

    def holds_for(self, function: Any) -> bool:
        state = _state_of(function, self.names)
        return self.modules == len(sys.modules) and all(map(operator.is_, self.state, state))


_remembered: weakref.WeakKeyDictionary[Any, _Remembered] = weakref.WeakKeyDictionary()


def _state_of(function: Any, names: list[str]) -> list[Any]:
    if type(function) is not types.FunctionType:
        return []
    attributes = function.__dict__ or function.__kwdefaults__ or function.__closure__
    return [function.__code__, function.__defaults__, attributes, *map(function.__globals__.get, names)]


def function_of(function: Callable[..., Any]) -> Function:
    """Pickling takes longer than a short call, so it is saved for a function that holds only the same constants."""
    is_ordinary = type(function) is types.FunctionType
    if not is_ordinary and not _is_built_in(function):
        return Function(function)
    known = _remembered.get(function)
    if known and known.holds_for(function):
        return known.function
    made = Function(function)
    names = list(set(_names_in(function.__code__))) if is_ordinary else []
    state = _state_of(function, names)
    if not state or all(map(_is_constant, [*(state[1] or ()), *state[2:]])):
        _remembered[function] = _Remembered(made, names, state, len(sys.modules))
    return made


class Arguments(NamedTuple):
    """The last values are those of the keywords."""

    packed: Packed
    keywords: tuple[str, ...]

    @staticmethod
    def of(values: Sequence[Any], keywords: Mapping[str, Any]) -> Arguments:
        return Arguments(pack((*values, *keywords.values()), _blobs.snapshot, defers=True), tuple(keywords))


class Limits(NamedTuple):
    retries: int = 0
    seconds: float = 0


NO_LIMITS = Limits()


class Call:
    """A function with its arguments, and the future that gets the result."""

    # How many times it has failed, and how many times its node was lost while it ran.
    failures = losses = 0
    started = is_stopped = False
    # It takes the place of a result whose files are lost.
    files_error: Exception | None = None

    def __init__(
        self, function: Function, arguments: Arguments, limits: Limits = NO_LIMITS, wraps: bool = False
    ) -> None:
        """With `wraps`, any exception arrives as a RemoteError."""
        self.future: Future[Any] = Future()
        self.function = function
        self.arguments = arguments
        self.limits = limits
        self.wraps = wraps
        # The inputs that are not known to have succeeded.
        self.awaited: list[Future[Any]] = [*function.packed.inputs, *arguments.packed.inputs]

    def message(self, bits: int = 0) -> bytes:
        packed, keywords = self.arguments
        payload = marshal.dumps((self.function.describe(), packed.describe(), keywords))
        return message(CALL, bits | self.function.bits | (TIMED if self.limits.seconds else 0), payload)

    def obstacle(self) -> Future[Any] | None:
        """Return an input that it must wait for. If one has not succeeded, the call ends as that has."""
        while self.awaited and not self.future.done():
            last = self.awaited[-1]
            if not last.done():
                return last
            if last.cancelled():
                self.future.cancel()
            elif error := last.exception():
                self.fail(error)
            else:
                self.awaited.pop()
        return None

    def start(self) -> bool:
        """Mark it as running, or return False if it is not to run."""
        if not self.started:
            self.started = True
            is_running = self.future.set_running_or_notify_cancel()
            if not is_running:
                self._let_go()
            return is_running
        if self.is_stopped:
            self.fail(StoppedError("the call has been stopped"))
        return not self.future.done()

    def _let_go(self) -> None:
        """The future may outlive the call by far, and must not keep its arguments."""
        self.future._stop = None

    def may_retry(self) -> bool:
        self.failures += 1
        return self.failures <= self.limits.retries and not self.is_stopped

    def fail(self, error: BaseException) -> None:
        if (self.started or self.start()) and not self.future.done():
            self._let_go()
            self.future.set_exception(error)

    def succeed(self, result: Packed) -> None:
        self._let_go()
        try:
            self.future._set_packed(result)
        except BaseException as error:
            self.fail(error)

    def exception(self, text: str, pickled: bytes) -> BaseException:
        """Rebuild one that an interpreter has described."""
        remote = RemoteError(text.rstrip())
        try:
            original: BaseException = unpack(([pickled], [], [], [], False), _blobs.SOURCE)[0]
        except Exception:
            return remote
        if self.wraps:
            remote.__cause__ = original
            return remote
        original.__cause__ = remote
        return original
