"""Pickle so that calls do not all draw the same random numbers, as they would from copies of one generator."""

from __future__ import annotations

import io
import pickle
import pkgutil
import random
import sys
from collections.abc import Sequence
from typing import Any

import cloudpickle

# `from random import uniform` gives a method of the first of these. On a node it must be that of the node's own.
_SHARED = {"random": "_inst", "numpy.random.mtrand": "_rand"}


def _is_generator(value: Any) -> bool:
    kind = type(value)
    return isinstance(value, random.Random) or (kind.__name__ in ("RandomState", "Generator") and kind.__module__.startswith("numpy."))


def _reseeded(pickled: bytes) -> Any:
    generator = pickle.loads(pickled)
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = type(generator.bit_generator)().state
    else:
        generator.seed()
    return generator


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    passed: Sequence[Any] = ()

    def reducer_override(self, value: Any) -> Any:
        if not _is_generator(value):
            return super().reducer_override(value)
        for module, name in _SHARED.items():
            if value is getattr(sys.modules.get(module), name, None):
                return pkgutil.resolve_name, (f"{module}:{name}",)
        is_global = _is_among(value, list(vars(sys.modules["__main__"]).values()))
        if is_global and not _is_among(value, self.passed) and not isinstance(value, random.SystemRandom):
            return _reseeded, (pickle.dumps(value),)
        return NotImplemented


def _is_among(value: Any, others: Sequence[Any]) -> bool:
    return any(value is other for other in others)


def dumps(value: Any, passed: Sequence[Any] = ()) -> bytes:
    """A generator among the script's globals gets a new seed wherever it is loaded, unless it is one of the arguments `passed`."""
    out = io.BytesIO()
    pickler = _Pickler(out)
    pickler.passed = passed
    pickler.dump(value)
    return out.getvalue()
