"""The stream of tasks that have ended, across jobs."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator
from typing import Any

from ._bridge import LONGEST_WAIT_S, Bridge


@dataclasses.dataclass(frozen=True)
class End:
    """A task that has ended. Tasks that were cancelled together, on no node, are one End: `count`, to `last_index`."""

    job: int
    index: int
    name: str
    item: str
    state: str
    outcome: str
    exit_code: int | None
    reason: str
    node: str
    attempts: int
    count: int
    last_index: int
    cursor: str


class Ends:
    """Iterate over it to wait for one End after another. `cursor` is where the next `read` starts."""

    def __init__(self, bridge: Bridge, cursor: str, chosen: dict[str, Any]) -> None:
        self._bridge = bridge
        self._chosen = chosen
        # These have been fetched and not given out, the oldest last.
        self._unread: list[End] = []
        self.cursor = cursor

    def __iter__(self) -> Iterator[End]:
        return self

    def __next__(self) -> End:
        if not self._unread:
            self._fetch(None)
        end = self._unread.pop()
        self.cursor = end.cursor
        return end

    def read(self, timeout: float | None = None) -> list[End]:
        """Return the next ends, as soon as there is one, or an empty list after so many seconds."""
        if not self._unread:
            self._fetch(None if timeout is None else time.monotonic() + timeout)
        return [next(self) for _ in range(len(self._unread))]

    def _fetch(self, deadline: float | None) -> None:
        names = [field.name for field in dataclasses.fields(End)]
        while True:
            seconds = LONGEST_WAIT_S if deadline is None else min(LONGEST_WAIT_S, max(0, deadline - time.monotonic()))
            try:
                page = self._bridge.call("ends", deadline, since=self.cursor, filter=self._chosen, seconds=seconds)
            except TimeoutError:
                # The server is down.
                return
            self._bridge.warn(page["warnings"])
            self._unread = [End(*(end[name] for name in names)) for end in reversed(page["ends"] or ())]
            if self._unread:
                return
            self.cursor = page["cursor"]
            if deadline is not None and time.monotonic() >= deadline and not page["more"]:
                return
