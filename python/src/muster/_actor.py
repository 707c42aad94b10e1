"""Actors: objects that live in an interpreter on a node, as PARL has them."""

from __future__ import annotations

import dis
import inspect
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _actor_links, _blobs, _client, _flags, _printing, _values
from ._actor_links import Link
from ._calls import Arguments, Call, Function
from ._dispatcher import Dispatcher
from ._errors import Error
from ._future import Future
from ._supply import Settings

KEYWORDS = ("wait", "max_memory", "n_gpu", "python", "restarts", "show_output")

# In an actor's interpreter, its object. Remote classes are ordinary ones there.
_hosted: list[Any] = []


def _host(cls: type, /, *arguments: Any, **keywords: Any) -> None:
    # This comes first, so that the class is an ordinary one when it is called.
    _hosted.append(None)
    _hosted[0] = cls(*arguments, **keywords)


class _NoValue(NamedTuple):
    """What is read in place of a method, or with a `problem`, of a missing attribute."""

    problem: str = ""


def _act(action: str, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    target = _hosted[0]
    if action == "call":
        return getattr(target, name)(*arguments, **keywords)
    if action == "set":
        return setattr(target, name, arguments[0])
    try:
        value = getattr(target, name)
    except AttributeError as error:
        return _NoValue(str(error))
    is_method = inspect.isroutine(value) and getattr(value, "__self__", None) is target
    return _NoValue() if is_method else value


_HOST, _ACT = Function(_host), Function(_act)


class _Original:
    """The link of the script that has made the actor. The actor is released when nothing refers to this."""

    def __init__(self, settings: Settings, construction: Arguments) -> None:
        self.id = _blobs.new_id()
        self._is_destroyed = False
        settings = settings._replace(actor=self.id, first_call=lambda: Call(_HOST, construction, wraps=True))
        self._dispatcher = Dispatcher(_client.current(), settings)
        # It ends when the object has been made.
        self.made = self.call(("get", "__doc__"), {}, waits=False)
        self._dispatcher.start()
        _actor_links.links[self.id] = self
        finalizer = weakref.finalize(self, self._dispatcher.close)
        finalizer.atexit = False  # type: ignore[misc]

    def call(self, values: Sequence[Any], keywords: Mapping[str, Any], waits: bool) -> Future[Any]:
        return self.add(Arguments.of(values, keywords), is_input=False)

    def add(self, arguments: Arguments, is_input: bool) -> Future[Any]:
        call = Call(_ACT, arguments, wraps=True)
        call.future._is_input = is_input
        if self._is_destroyed:
            call.fail(Error("the actor has been destroyed"))
        else:
            self._dispatcher.add(call)
        return call.future

    def destroy(self) -> Future[Any]:
        self._is_destroyed = True
        self._dispatcher.close()
        return self._dispatcher.ended

    def await_construction(self) -> None:
        try:
            self.made.result()
        except KeyboardInterrupt:
            self._dispatcher.close(abort=Error("it has been interrupted"))
            raise


class _Outline(NamedTuple):
    """What a handle knows of its actor's class."""

    name: str
    waits: bool
    # A method that an attribute may hide is left out, as only the actor can tell which it is.
    methods: frozenset[str]
    has_destroy: bool

    @staticmethod
    def of(kind: type, waits: bool) -> _Outline:
        routines = {name: value for name in dir(kind) if inspect.isroutine(value := getattr(kind, name, None))}
        codes = [getattr(value, "__code__", None) for base in kind.__mro__ for value in vars(base).values()]
        assigned = {
            step.argval
            for code in codes
            if inspect.iscode(code) and not routines.keys().isdisjoint(code.co_names)
            for step in dis.get_instructions(code)
            if step.opname == "STORE_ATTR"
        }
        return _Outline(kind.__name__, waits, frozenset(routines.keys() - assigned), hasattr(kind, "destroy"))


def _handle(actor: str, outline: _Outline) -> Actor:
    return Actor(_actor_links.find(actor), outline)


class Actor:
    """Stands for an object on a node. Its own attributes have a prefix, as all others are that object's."""

    _muster_link: Link
    _muster_outline: _Outline

    def __init__(self, link: Link, outline: _Outline) -> None:
        # An assignment would go to the node.
        vars(self).update(_muster_link=link, _muster_outline=outline)

    def _muster_call(self, *values: Any, keywords: Mapping[str, Any]) -> Any:
        waits = self._muster_outline.waits
        future = self._muster_link.call(values, keywords, waits)
        return future.result() if waits else future

    def _muster_destroy(self) -> None:
        released = self._muster_link.destroy()
        if self._muster_outline.waits:
            released.result()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "destroy" and not self._muster_outline.has_destroy:
            return self._muster_destroy
        if name not in self._muster_outline.methods:
            value = self._muster_link.call(("get", name), {}, waits=True).result()
            if not isinstance(value, _NoValue):
                return value
            if value.problem:
                raise AttributeError(value.problem)
        return lambda *arguments, **keywords: self._muster_call("call", name, *arguments, keywords=keywords)

    def __setattr__(self, name: str, value: Any) -> None:
        outline = self._muster_outline
        if name in outline.methods:
            vars(self).update(_muster_outline=outline._replace(methods=outline.methods - {name}))
        self._muster_call("set", name, value, keywords={})

    def _muster_reduce(self, pickler: _values.Pickler) -> Any:
        pickler.actors.append(self._muster_link)
        return _handle, (self._muster_link.id, self._muster_outline)

    def __reduce__(self) -> Any:
        raise TypeError(f"{self!r} can be passed only to muster's calls and actors")

    def __repr__(self) -> str:
        return f"<{self._muster_outline.name} actor>"


class _Constructor:
    """Takes the place of a class's __new__. What it returns is no instance, so __init__ does not run here."""

    def __init__(self, own_new: Any, waits: bool, settings: Settings) -> None:
        self.own_new = own_new
        self.waits = waits
        self.settings = settings

    def __call__(self, cls: type, /, *arguments: Any, **keywords: Any) -> Any:
        # An object that is being unpickled is a copy, and no new actor.
        if not _hosted and not _values.is_unpickling():
            return self._start(cls, arguments, keywords)
        if self.own_new is None:
            return object.__new__(cls)
        return self.own_new(cls, *arguments, **keywords)

    def _start(self, cls: type, arguments: Any, keywords: Any) -> Actor:
        settings = self.settings._replace(flags={"name": cls.__name__, **self.settings.flags})
        with _flags.suggesting(KEYWORDS):
            original = _Original(settings, Arguments.of((cls, *arguments), keywords))
        if self.waits:
            original.await_construction()
        return Actor(original, _Outline.of(cls, self.waits))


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
    restarts: int = 0,
    show_output: bool | None = None,
    **flags: Any,
) -> Any:
    """Make each instance of a class an actor: it holds its resources on a node, and its methods run there in order.

    With `wait=False`, calls return futures. An actor whose interpreter ends is made anew up to `restarts` times. The
    other keywords are job flags; `max_memory` and `n_gpu` are PARL's for `mem` and `gpus`.
    """
    _flags.check_count("restarts", restarts)
    flags = {"mem": max_memory, "gpus": n_gpu or None, **flags}
    settings = Settings(flags, python, _printing.is_shown(show_output), restarts=restarts)

    def decorate(cls: Any) -> Any:
        if not isinstance(cls, type):
            raise TypeError("remote_class decorates a class: use muster.Executor for functions")
        type.__setattr__(cls, "__new__", staticmethod(_Constructor(_own_new(cls), wait, settings)))
        return cls

    return decorate if cls is None else decorate(cls)
