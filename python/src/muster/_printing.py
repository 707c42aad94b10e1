"""Show in the script what calls print."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable
from typing import Any, TextIO

from ._setup import PRINTED

LONGEST_HELD_LINE = 1 << 16


def is_shown(wanted: bool | None) -> bool:
    """Unless it is said, output is shown in a notebook."""
    return "ipykernel" in sys.modules if wanted is None else wanted


class Tee:
    """On a node, it takes the place of a stream. What is written also goes to the script, ahead of the result."""

    def __init__(self, stream: TextIO, number: int, send: Callable[[int, int, bytes], None]) -> None:
        self._stream = stream
        self._number = number
        self._send = send

    def write(self, text: str) -> int:
        count = self._stream.write(text)
        self._send(PRINTED, self._number, text.encode(errors="replace"))
        return count

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Printer:
    """Prints one interpreter's output in whole lines, so that those of several do not mix."""

    def __init__(self) -> None:
        self._held: dict[int, str] = {}

    def add(self, number: int, data: bytes) -> None:
        text = self._held.pop(number, "") + data.decode()
        end = len(text) if len(text) > LONGEST_HELD_LINE else max(text.rfind("\n"), text.rfind("\r")) + 1
        _print(number, text[:end])
        if text[end:]:
            self._held[number] = text[end:]

    def flush(self) -> None:
        while self._held:
            _print(*self._held.popitem())


def _print(number: int, text: str) -> None:
    # A closed pipe must not fail the calls.
    with contextlib.suppress(OSError, ValueError):
        print(text, end="", file=sys.stdout if number == 1 else sys.stderr, flush=True)
