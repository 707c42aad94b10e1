"""Values as they travel: pickled, with their large parts set aside as blobs, which go to each node only once."""

from __future__ import annotations

import functools
import io
import pickle
import threading
import types
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, Protocol, Union

import cloudpickle

from . import _definitions, _generators

# A part of this size is a blob. Blobs travel in chunks of this size too.
LARGE = 1 << 20
PLAIN_TYPES = frozenset({type(None), bool, int, float})

# A Description is what marshal sends of some values. It is (values,) if they are plain, and else Packed's fields.
Description = tuple[Any, ...]


class Blob(Protocol):
    @property
    def id(self) -> str: ...


Piece = Union[bytes, Blob]


class Packed:
    """Several values, which may share objects. Each has its own piece, so a repeated one gives the same bytes."""

    plain: Sequence[Any] | None = None
    pieces: Sequence[Piece] = ()
    # The memory of arrays, which is used where it lies.
    buffers: Sequence[Blob] = ()
    # The futures and the actors that the values refer to.
    inputs: Sequence[Any] = ()
    actors: Sequence[Any] = ()
    is_read_only = False

    def blobs(self) -> list[Blob]:
        return [*(piece for piece in self.pieces if not isinstance(piece, bytes)), *self.buffers]

    def size(self) -> int:
        """About how many bytes of the script's memory it takes."""
        parts = [*(self.plain or self.pieces), *(getattr(blob, "data", b"") for blob in self.blobs())]
        return sum(len(part) for part in parts if isinstance(part, (str, bytes)))

    def describe(self) -> Description:
        """Its inputs must have succeeded."""
        if self.plain is not None:
            return (self.plain,)
        return (
            [piece if isinstance(piece, bytes) else piece.id for piece in self.pieces],
            [buffer.id for buffer in self.buffers],
            [future._packed.describe() for future in self.inputs],
            [actor.id for actor in self.actors],
            self.is_read_only,
        )


class _Chunks(list[Any]):
    """A file for a pickler, which passes it large bytes as they are."""

    write = list.append


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A type that has `_muster_reduce` is pickled by that, which gets this pickler."""

    def __init__(self, keep: Callable[[Any], Blob], defers: bool) -> None:
        self.defers = defers
        self.inputs: list[Any] = []
        self.actors: list[Any] = []
        self.chunks = _Chunks()
        self.buffers: list[Blob] = []
        self.generators = _generators.Reducer()
        super().__init__(self.chunks, 5, functools.partial(_set_aside, keep, self.buffers))

    def reducer_override(self, value: Any) -> Any:
        if reduce := getattr(type(value), "_muster_reduce", None):
            return reduce(value, self)
        if _generators.is_generator(value):
            return self.generators.reduce(value)
        reduced = super().reducer_override(value)
        # Only code that goes by value has a function that sets its state.
        if isinstance(value, (types.FunctionType, type)) and reduced is not NotImplemented and len(reduced) == 6:
            return *reduced[:5], functools.partial(_definitions.define, reduced[5])
        return reduced


def _set_aside(keep: Callable[[Any], Blob], buffers: list[Blob], buffer: pickle.PickleBuffer) -> bool:
    """Return True for a buffer that is to stay in the pickle."""
    with buffer.raw() as view:
        if view.nbytes < LARGE:
            return True
        buffers.append(keep(view))
    return False


def _is_plain(value: Any) -> bool:
    return type(value) in PLAIN_TYPES or type(value) in (str, bytes) and len(value) < LARGE // 4


def pack(values: Sequence[Any], keep: Callable[[Any], Blob], defers: bool = False) -> Packed:
    """`keep` makes a blob of some bytes. Unless it `defers`, it waits for the futures among the values."""
    packed = Packed()
    if all(map(_is_plain, values)):
        packed.plain = values
        return packed
    pickler = Pickler(keep, defers)
    pickler.generators.whole = values
    pieces: list[Piece] = []
    for value in values:
        pickler.dump(value)
        piece = b"".join(pickler.chunks)
        pickler.chunks.clear()
        pieces.append(piece if len(piece) < LARGE else keep(piece))
    packed.pieces, packed.buffers = pieces, pickler.buffers
    packed.inputs, packed.actors = pickler.inputs, pickler.actors
    return packed


class Source(Protocol):
    """Where a process finds blobs."""

    def open(self, blob: str) -> BinaryIO: ...

    def buffer(self, blob: str, is_read_only: bool) -> Any: ...


class _Loading(threading.local):
    # It is None unless the thread is unpickling.
    inputs: list[Any] | None = None


_loading = _Loading()


def is_unpickling() -> bool:
    return _loading.inputs is not None


def input_at(position: int) -> Any:
    """A future is pickled as a call of this."""
    return (_loading.inputs or [])[position]


class _Pieces:
    """The file of one unpickler, which reads one piece after another."""

    file: Any

    def read(self, size: int) -> Any:
        return self.file.read(size)

    def readinto(self, buffer: Any) -> Any:
        return self.file.readinto(buffer)

    def readline(self) -> Any:
        return self.file.readline()


def unpack(description: Description, source: Source) -> Sequence[Any]:
    if len(description) == 1:
        return description[0]  # type: ignore[no-any-return]
    pieces, buffers, inputs, _, is_read_only = description
    current = _Pieces()
    unpickler = pickle.Unpickler(current, buffers=[source.buffer(blob, is_read_only) for blob in buffers])
    outer = _loading.inputs
    _loading.inputs = [unpack(one, source)[0] for one in inputs]
    values = []
    try:
        for piece in pieces:
            with io.BytesIO(piece) if isinstance(piece, bytes) else source.open(piece) as current.file:
                values.append(unpickler.load())
    finally:
        _loading.inputs = outer
    return values
