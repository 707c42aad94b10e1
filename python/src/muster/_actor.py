"""Actors: objects that live in an interpreter on a node, as PARL has them."""

from __future__ import annotations

import functools
import inspect
import pickle
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from . import _calls, _client, _pickling
from ._calls import Call, Function
from ._dispatcher import Dispatcher
from ._errors import Error, RemoteError

T = TypeVar("T")


class ActorFuture(Future[T]):
    """The result of a call on an actor that does not wait. It is a concurrent.futures.Future."""

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        return self.result(timeout if block else 0)


# In an actor's interpreter, its object. Remote classes are ordinary ones there.
_hosted: list[Any] = []


def _host(pickled: bytes) -> None:
    # This comes first, so that the class is an ordinary one when it is unpickled and called.
    _hosted.append(None)
    cls, arguments, keywords = pickle.loads(pickled)
    _hosted[0] = cls(*arguments, **keywords)


def _invoke(name: str, arguments: Any, keywords: Any) -> Any:
    return getattr(_hosted[0], name)(*arguments, **keywords)


def _get(name: str) -> Any:
    return getattr(_hosted[0], name)


def _set(name: str, value: Any) -> None:
    setattr(_hosted[0], name, value)


@functools.cache
def _function(function: Callable[..., Any]) -> Function:
    return Function(function)


class Actor:
    """Stands for an object on a node. Its own attributes have a prefix, as all others are that object's."""

    _muster_class: type
    _muster_dispatcher: Dispatcher
    _muster_waits: bool

    def __init__(
        self, cls: type, waits: bool, python: str | None, flags: dict[str, Any], arguments: Any, keywords: Any
    ) -> None:
        construction = _pickling.dumps((cls, arguments, keywords))
        constructed: ActorFuture[None] = ActorFuture()
        call = Call(constructed, _function(_host), (construction,), {}, wraps=True)
        flags = {"name": cls.__name__, **flags}
        dispatcher = Dispatcher(_client.current(), flags, python, most_interpreters=1, idle_s=None)
        # An assignment would go to the node.
        vars(self).update(_muster_class=cls, _muster_dispatcher=dispatcher, _muster_waits=waits)

        def abort_if_failed(future: Future[None]) -> None:
            if error := future.exception():
                dispatcher.close(abort=error)

        constructed.add_done_callback(abort_if_failed)
        dispatcher.add(call)
        dispatcher.start()
        finalizer = weakref.finalize(self, dispatcher.close)
        finalizer.atexit = False  # type: ignore[misc]
        if not waits:
            return
        try:
            constructed.result()
        except KeyboardInterrupt:
            dispatcher.close(abort=Error("it has been interrupted"))
            raise

    def _muster_call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        future: ActorFuture[Any] = ActorFuture()
        self._muster_dispatcher.add(Call(future, _function(function), arguments, {}, wraps=True))
        return future.result() if self._muster_waits else future

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if inspect.isroutine(getattr(self._muster_class, name, None)):
            return lambda *arguments, **keywords: self._muster_call(_invoke, name, arguments, keywords)
        try:
            return self._muster_call(_get, name)
        except RemoteError as error:
            if isinstance(error.__cause__, AttributeError):
                raise error.__cause__ from None
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        self._muster_call(_set, name, value)

    def __reduce__(self) -> Any:
        raise TypeError(f"{self!r} cannot be sent elsewhere: only the script that made an actor can call it")

    def __repr__(self) -> str:
        return f"<{self._muster_class.__name__} actor>"


class _Constructor:
    """Takes the place of a class's __new__. What it returns is no instance, so __init__ does not run here."""

    def __init__(self, own_new: Any, waits: bool, python: str | None, flags: dict[str, Any]) -> None:
        self.own_new = own_new
        self.waits = waits
        self.python = python
        self.flags = flags

    def __call__(self, cls: type, /, *arguments: Any, **keywords: Any) -> Any:
        if not _hosted and not _calls.thread.unpickling:
            return Actor(cls, self.waits, self.python, self.flags, arguments, keywords)
        if self.own_new is None:
            return object.__new__(cls)
        return self.own_new(cls, *arguments, **keywords)


def _own_new(cls: Any) -> Any:
    """Return the __new__ that a class would have without remote_class, or None if that is object's."""
    if isinstance(cls.__new__, _Constructor):
        return cls.__new__.own_new
    return None if cls.__new__ is object.__new__ else cls.__new__


def remote_class(
    cls: type | None = None,
    /,
    *,
    wait: bool = True,
    max_memory: int | None = None,
    n_gpu: float = 0,
    python: str | None = None,
    **flags: Any,
) -> Any:
    """Make each instance of a class an actor: it holds its resources on a node, and its methods run there in order.

    With `wait=False`, calls return futures. The other keywords are job flags; `max_memory` and `n_gpu` are PARL's for
    `mem` and `gpus`.
    """

    def decorate(cls: Any) -> Any:
        if not isinstance(cls, type):
            raise TypeError("remote_class decorates a class: use muster.Executor for functions")
        constructor = _Constructor(_own_new(cls), wait, python, {"mem": max_memory, "gpus": n_gpu or None, **flags})
        type.__setattr__(cls, "__new__", staticmethod(constructor))
        return cls

    return decorate if cls is None else decorate(cls)
