"""On a node, make the script's functions and classes, which arrive one by one, behave as if they had their module."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

# An interpreter sets this to a list, which then gets the functions and classes that are loaded.
loaded: list[Any] | None = None
# By module, the globals that an initializer has left.
_initialized: dict[str, dict[str, Any]] = {}


def define(set_state: Callable[[Any, Any], None], definition: Any, state: Any) -> None:
    """Pickle calls it in place of `set_state`."""
    set_state(definition, state)
    if isinstance(definition, types.FunctionType):
        definition.__globals__.update(_initialized.get(definition.__globals__.get("__name__", ""), ()))
    if loaded is not None:
        loaded.append(definition)


def keep_globals(definitions: Iterable[Any]) -> None:
    """Give these functions' globals to all that come later, in place of the script's."""
    for function in definitions:
        if isinstance(function, types.FunctionType):
            namespace = function.__globals__
            own = {name: value for name, value in namespace.items() if not name.startswith("__")}
            _initialized.setdefault(namespace.get("__name__", ""), {}).update(own)


def publish(definitions: Iterable[Any]) -> None:
    """Put them where the standard pickle looks, which multiprocessing uses."""
    for definition in definitions:
        if definition.__module__ == "__main__" and definition.__qualname__.isidentifier():
            setattr(sys.modules["__main__"], definition.__qualname__, definition)
