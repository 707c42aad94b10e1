"""Pickle so that calls do not all draw the same random numbers, as they would from copies of one generator."""

from __future__ import annotations

import gc
import pickle
import pkgutil
import random
import sys
import types
from typing import Any

# `from random import uniform` gives a method of the first of these. On a node it must be that of the node's own.
_SHARED = {"random": "_inst", "numpy.random.mtrand": "_rand"}


def is_generator(value: Any) -> bool:
    if isinstance(value, random.Random):
        return True
    # This does not import numpy, which the script may not have.
    kind = type(value)
    return kind.__name__ in ("RandomState", "Generator") and kind.__module__.startswith("numpy.")


def _reseeded(pickled: bytes) -> Any:
    generator = pickle.loads(pickled)
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = type(generator.bit_generator)().state
    else:
        generator.seed()
    return generator


def _data_in(value: Any) -> set[int]:
    """The ids of what a value holds as data, and not through a function, a class or a module."""
    found = set()
    unseen = [value]
    while unseen:
        item = unseen.pop()
        if id(item) not in found and not isinstance(item, (types.FunctionType, type, types.ModuleType)):
            found.add(id(item))
            unseen += gc.get_referents(item)
    return found


class Reducer:
    """A generator that is only reached through code, as a global is, gets a new seed wherever it is loaded."""

    # All that is being pickled, and the ids of what that holds as data, once they are needed.
    whole: Any = None
    data_ids: set[int] | None = None

    def reduce(self, generator: Any) -> Any:
        for module, name in _SHARED.items():
            if generator is getattr(sys.modules.get(module), name, None):
                return pkgutil.resolve_name, (f"{module}:{name}",)
        self.data_ids = self.data_ids or _data_in(self.whole)
        if id(generator) in self.data_ids or isinstance(generator, random.SystemRandom):
            return NotImplemented
        return _reseeded, (pickle.dumps(generator),)
