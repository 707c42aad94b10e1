"""The calls that no interpreter has."""

from __future__ import annotations

import collections
from collections.abc import Callable

from ._calls import Call

# Short calls are sent ahead, up to this many seconds' worth, so that an interpreter does not wait for the network.
AHEAD_S = 0.05
MOST_AHEAD = 2000
# The mean duration of a kind of call follows about so many of the latest, and is kept for so many kinds.
MEAN_WINDOW = 16
MOST_KINDS = 10_000


class Backlog:
    """Any thread may append to `pending`. All else is for the dispatcher's."""

    def __init__(self, keeps_order: bool, recheck: Callable[[int], None]) -> None:
        """`recheck` gets the key of a blocked call that may be so no longer, on any thread."""
        self._keeps_order = keeps_order
        self._recheck = recheck
        self.pending: collections.deque[Call] = collections.deque()
        # These have inputs, and have not been looked at yet.
        self.unchecked: collections.deque[Call] = collections.deque()
        # These wait for an input. If the order is kept there is at most one, and it is also the first of pending.
        self.blocked: dict[int, Call] = {}
        # Of each kind of call, the mean seconds and how many have ended.
        self.durations: dict[int, tuple[float, int]] = {}

    def __bool__(self) -> bool:
        return bool(self.unchecked or self.blocked or self.pending)

    def add(self, call: Call) -> None:
        (self.unchecked if call.awaited and not self._keeps_order else self.pending).append(call)

    def put_back(self, calls: list[Call]) -> None:
        self.pending.extendleft(reversed(calls))

    def sort_out(self) -> None:
        while self.unchecked:
            call = self.unchecked.popleft()
            if not self._blocks(call):
                self.pending.append(call)
        # Starting a cancelled call tells those who wait for it.
        while self.pending and self.pending[0].future.done():
            self.pending.popleft().start()

    def _blocks(self, call: Call) -> bool:
        key = id(call)
        if key in self.blocked:
            return True
        obstacle = call.obstacle()
        if obstacle:
            self.blocked[key] = call
            # The call may be cancelled meanwhile. Neither future must keep it.
            for future in (obstacle, call.future):
                future._when_done(lambda _: self._recheck(key))
        return obstacle is not None

    def unblock(self, key: int) -> None:
        call = self.blocked.pop(key, None)
        if call and not self._keeps_order and not self._blocks(call):
            self.pending.append(call)

    def take(self, kind: int, most: int) -> list[Call] | None:
        """Take the next calls, as far as they are of one kind. It returns None if the first must wait."""
        pending = self.pending
        calls: list[Call] = []
        while pending and len(calls) < most and pending[0].function.kind == kind:
            if pending[0].awaited and self._blocks(pending[0]):
                return calls or None
            call = pending.popleft()
            if call.start():
                calls.append(call)
        return calls

    def fail(self, error: BaseException, blocked_too: bool = False) -> None:
        # A future's callback may add calls, which are not to fail with these.
        calls = [self.pending.popleft() for _ in range(len(self.pending))]
        if blocked_too:
            calls += [*self.blocked.values(), *self.unchecked]
            self.blocked.clear()
            self.unchecked.clear()
        for call in calls:
            call.fail(error)

    def cancel(self) -> None:
        """Any thread may call it."""
        for call in [*self.unchecked.copy(), *self.blocked.copy().values(), *self.pending.copy()]:
            call.future.cancel()

    def record_duration(self, kind: int, seconds: float) -> None:
        mean, count = self.durations.get(kind, (0.0, 0))
        count += 1
        if len(self.durations) > MOST_KINDS:
            self.durations.clear()
        self.durations[kind] = (mean + (seconds - mean) / min(count, MEAN_WINDOW), count)

    def most_ahead(self, kind: int) -> int:
        """How many calls of a kind an interpreter may hold. That grows with the evidence that they are short."""
        mean, count = self.durations.get(kind, (AHEAD_S, 0))
        return max(1, min(int(AHEAD_S / max(mean, 1e-6)), count, MOST_AHEAD))
