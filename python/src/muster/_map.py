"""`Executor.map`, for inputs that may never end."""

from __future__ import annotations

import collections
import concurrent.futures
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

from ._calls import Call
from ._future import Future

# A list of up to so many is submitted at once, as any executor would.
LONGEST_LIST = 1_000_000
# Other inputs are read this far ahead of the results that have been taken.
MOST_CALLS = 10_000
MOST_BYTES = 64 << 20
FIRST_READ_S = 1.0
# Until a result has been seen, each is taken to be this large.
ASSUMED_BYTES = 1 << 20
# This often, a reader that waits looks whether more interpreters have come.
PAUSE_S = 0.2


class Map:
    """It reads its input only on the threads that use it."""

    def __init__(
        self,
        calls: Iterator[Call],
        add: Callable[[Call], None],
        interpreters: Callable[[], int],
        buffersize: int | None,
    ) -> None:
        self._calls: Iterator[Call] | None = calls
        self._add = add
        self._interpreters = interpreters
        self._buffersize = buffersize
        self._unsent: collections.deque[Call] = collections.deque()
        self._futures: collections.deque[Future[Any]] = collections.deque()
        # The most that a call and its result have taken of late.
        self._largest = ASSUMED_BYTES

    def start(self, inputs: Iterable[object]) -> bool:
        """Submit the first calls, and say whether those are all."""
        is_list = any(isinstance(one, Sized) and len(one) <= LONGEST_LIST for one in inputs)
        if not self._buffersize and (is_list or self._read_ahead()):
            self.submit_rest()
            return True
        while len(self._futures) < self._window() and (self._unsent or self._buffersize) and self._submit():
            pass
        return False

    def _read_ahead(self) -> bool:
        """Say whether the input has ended."""
        deadline = time.monotonic() + FIRST_READ_S
        size = 0
        for call in self._calls or ():
            self._unsent.append(call)
            size += call.arguments.packed.size()
            if len(self._unsent) >= MOST_CALLS or size > MOST_BYTES or time.monotonic() > deadline:
                return False
        return True

    def _submit(self) -> bool:
        call = self._unsent.popleft() if self._unsent else next(self._calls or iter(()), None)
        if call is None:
            self._calls = None
            return False
        call.future._is_wanted = True
        self._add(call)
        self._futures.append(call.future)
        self._largest = max(self._largest, call.arguments.packed.size())
        return True

    def submit_rest(self) -> None:
        while self._submit():
            pass

    def _window(self) -> int:
        """How many calls may be ahead of the reader: enough to keep all interpreters busy, and to bring more."""
        return self._buffersize or max(2 * self._interpreters() + 2, min(MOST_CALLS, MOST_BYTES // self._largest))

    def results(self, deadline: float | None, on_first_use: Callable[[], object]) -> Iterator[Any]:
        """Yield the results, and hold none that it has yielded. Cancel the calls whose results are not taken."""
        on_first_use()
        try:
            while self._futures or self._submit():
                if self._calls:
                    self._feed(deadline)
                # The list leaves this frame with no reference to the result.
                taken = [self._futures[0].result(None if deadline is None else deadline - time.monotonic())]
                self._futures.popleft()
                yield taken.pop()
        finally:
            self._calls = None
            self._unsent.clear()
            while self._futures:
                self._futures.pop().cancel()

    def _feed(self, deadline: float | None) -> None:
        """Submit calls until the next result has come. A slow input must not hold that back."""
        first = self._futures[0]
        while self._calls and (deadline is None or time.monotonic() < deadline):
            for _ in range(min(2, self._window() - len(self._futures))):
                self._submit()
            if first.done():
                self._largest = max(1, self._largest * 7 // 8, first._packed.size() if first._packed else first._size)
                return
            if len(self._futures) >= self._window():
                concurrent.futures.wait([first], PAUSE_S)
