"""Hand calls to interpreters. Each interpreter is a task, so the server decides where and when it runs."""

from __future__ import annotations

import collections
import itertools
import queue
import threading
import time
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from . import _bundles, _flags, _interpreter
from ._bridge import DATA, END, EVENT
from ._calls import Call
from ._client import Client, Job
from ._errors import Error, InterpreterError
from ._interpreter import Interpreter
from ._worker import RECALL, TOOK

WAKE = -1
# Short calls are sent ahead, up to this many seconds' worth, so that an interpreter does not wait for the network.
AHEAD_S, MOST_AHEAD, MOST_AHEAD_BYTES = 0.05, 2000, 1 << 20
# A call that has taken this long is no longer expected to be short.
STUCK_S = 0.2
MOST_LOSSES = 3


class Crew:
    """Its state belongs to its own thread, which also runs the futures' callbacks."""

    def __init__(self, client: Client, flags: dict[str, Any], python: str | None, most: int, idle_s: float | None) -> None:
        """With no `idle_s` it is an actor's: one interpreter, for as long as it lasts, that nothing can replace."""
        self._client, self._bridge, self._most, self._idle_s = client, client._bridge, most, idle_s
        self._flags = {**flags, "command": _interpreter.command(python)}
        self._bundles, self._folder = _bundles.find(client._files), Path.cwd()
        self._at_most_once = _flags.word(flags.get("at_most_once")) in ("true", "1")
        self.pending: collections.deque[Call] = collections.deque()
        self._events: queue.SimpleQueue[tuple[int, int, Any]] = queue.SimpleQueue()
        self._interpreters: dict[int, Interpreter] = {}
        # Of each job, the tasks that have neither connected nor ended.
        self._awaited: collections.Counter[int] = collections.Counter()
        self._withdrawn: set[int] = set()
        # Of each kind of call, the mean seconds and how many have ended.
        self._pace: dict[Hashable, tuple[float, int]] = {}
        self._failed_starts = 0
        self._awake = self._closing = False
        self._abandoning: BaseException | None = None
        self._broken: BaseException | None = None
        self._lock = threading.RLock()
        self.thread = threading.Thread(target=self._run, name="muster calls", daemon=True)

    def start(self) -> None:
        """Ask for the first interpreter here, so that a wrong flag is raised to the caller."""
        self._hire(1)
        self.thread.start()

    def add(self, call: Call) -> None:
        with self._lock:
            if self._broken:
                call.fail(self._broken)
                return
            self.pending.append(call)
        if not self._awake:
            self._awake = True
            self._events.put((WAKE, 0, None))

    def close(self, abandon: BaseException | None = None) -> None:
        """Release all once the calls have ended, or at once and fail them. The garbage collector may call it."""
        self._closing, self._abandoning = True, self._abandoning or abandon
        self._events.put((WAKE, 0, None))

    def _run(self) -> None:
        try:
            while not self._abandoning and (not self._closing or self.pending or self._interpreters or +self._awaited):
                self._awake = False
                self._hand_out()
                self._staff()
                self._take_events()
            raise self._abandoning or Error("it has been shut down")
        except BaseException as error:
            with self._lock:
                self._broken = error
            self._fail(error, [*(call for one in self._interpreters.values() for call in one.calls)])
        for job in self._awaited if self._interpreters or +self._awaited else ():
            try:
                Job(self._bridge, job).cancel()
            except Error:
                break

    def _fail(self, error: BaseException, others: list[Call]) -> None:
        for call in others:
            call.fail(error)
        for _ in range(len(self.pending)):
            self.pending.popleft().fail(error)

    def _take_events(self) -> None:
        timeout: float | None = STUCK_S if self._interpreters and self._idle_s is not None else None
        try:
            events = [self._events.get(timeout=timeout)]
        except queue.Empty:
            return
        events += [self._events.get() for _ in range(self._events.qsize())]
        for kind, link, payload in events:
            if kind == DATA and link in self._interpreters:
                self._take_data(self._interpreters[link], payload)
            elif kind == EVENT:
                self._take_event(link, payload)
            elif kind == END:
                raise Error("its client has been closed")

    def _take_data(self, one: Interpreter, data: bytes) -> None:
        for kind, number, payload in one.receive(data):
            if kind == RECALL:
                self.pending.extendleft([one.calls.pop() for _ in range(number)])
                one.recalling = False
                continue
            call, one.has_answered = one.calls.popleft(), True
            mean, count = self._pace.get(call.kind, (0.0, 0))
            if len(self._pace) > 10_000:
                self._pace.clear()
            self._pace[call.kind] = (mean + (TOOK.unpack_from(payload)[0] - mean) / min(count + 1, 16), count + 1)
            call.finish(kind, payload[TOOK.size :])
            if self._abandoning:
                raise self._abandoning

    def _take_event(self, link: int, event: dict[str, Any]) -> None:
        job = event["job"]
        if event["warning"]:
            self._bridge.warn([event["warning"]])
        elif event["spare"]:
            self._awaited[job] -= event["spare"]
            if job not in self._withdrawn:
                self._not_started(InterpreterError(f"job {job}, which was to run its interpreters, was cancelled"))
        elif not event["ended"]:
            self._awaited[job] -= 1
            self._interpreters[link] = Interpreter(self._bridge, link, self._bundles, self._folder)
        elif link:
            self._bury(self._interpreters.pop(link), event)
        else:
            self._awaited[job] -= 1
            self._not_started(_describe("could not start", event))

    def _bury(self, one: Interpreter, event: dict[str, Any]) -> None:
        if one.dismissed and not one.fault:
            return
        if not one.ready:
            self._not_started(one.fault or _describe("could not start", event))
            return
        error = _describe("has ended", event)
        if self._idle_s is None:
            self.pending.extendleft(reversed(one.calls))
            raise error
        if one.calls:
            one.calls[0].losses += 1
            if not event["lost"] or self._at_most_once or one.calls[0].losses >= MOST_LOSSES:
                one.calls.popleft().fail(error)
        self.pending.extendleft(reversed(one.calls))

    def _not_started(self, error: BaseException) -> None:
        """Calls go on waiting for as long as another interpreter may serve them."""
        if self._idle_s is None:
            raise error
        self._failed_starts += 1
        if any(one.ready for one in self._interpreters.values()):
            self._bridge.warn([str(error)])
        elif self._failed_starts >= 32 or not (any(not one.dismissed for one in self._interpreters.values()) or +self._awaited):
            self._failed_starts = 0
            self._fail(error, [])

    def _room(self, one: Interpreter, kind: Hashable) -> int:
        """How many calls of a kind it may hold. That grows with the evidence that they are short."""
        if self._idle_s is None:
            return MOST_AHEAD
        # Of calls that were sent ahead to a lost node, nobody knows how many have run.
        if self._at_most_once:
            return 1
        if one.calls and (one.calls[-1].kind != kind or time.monotonic() - one.active_at > STUCK_S):
            return 1
        mean, count = self._pace.get(kind, (AHEAD_S, 0))
        return max(1, min(int(AHEAD_S / max(mean, 1e-6)), count, MOST_AHEAD))

    def _hand_out(self) -> None:
        pending = self.pending
        ready = sorted((one for one in self._interpreters.values() if one.ready and not one.recalling), key=lambda one: len(one.calls))
        for one, sharing in zip(ready, itertools.count(len(ready), -1)):
            calls: list[Call] = []
            size, fair = 0, -(-len(pending) // sharing)
            while pending and not calls:
                kind = pending[0].kind
                room = min(self._room(one, kind) - len(one.calls), fair)
                if room <= 0:
                    break
                while pending and len(calls) < room and size < MOST_AHEAD_BYTES and pending[0].kind == kind:
                    if (call := pending.popleft()).start():
                        calls.append(call)
                        size += len(call.payload)
            if calls:
                one.send(calls)
        for one in ready if self._idle_s is not None else ():
            if len(one.calls) > 1 and time.monotonic() - one.active_at > STUCK_S:
                one.recall()

    def _staff(self) -> None:
        while self.pending and self.pending[0].future.cancelled():
            self.pending.popleft().start()
        active = [one for one in self._interpreters.values() if not one.dismissed]
        if self.pending:
            coming = sum(count for job, count in self._awaited.items() if job not in self._withdrawn)
            wanted = min(self._most, len(self.pending) + sum(bool(one.calls) for one in active)) - len(active) - coming
            # Asking for no fewer than are yet to come keeps the jobs few. Nodes on which none can start are not asked again and again.
            if wanted >= max(1, coming) and (not self._failed_starts or not (active or coming)):
                self._hire(wanted)
            return
        for one in active:
            idle = self._idle_s is not None and time.monotonic() - one.active_at > self._idle_s
            if not one.calls and (self._closing or idle):
                one.dismiss()
        for job in +self._awaited if self._closing or any(one.has_answered for one in active) or not active and self._pace else ():
            if job not in self._withdrawn:
                self._withdrawn.add(job)
                self._bridge.call("cancel", target=str(job), unplaced=True)

    def _hire(self, count: int) -> None:
        flags = self._flags if self._idle_s is None else {**self._flags, "array": range(count)}
        job = self._client._submit(table=_flags.table(flags, {}), serves="actor" if self._idle_s is None else "calls").id
        self._awaited[job] = count
        events = self._events
        self._bridge.listen(job, lambda *frame: events.put(frame))


def _describe(what: str, event: dict[str, Any]) -> InterpreterError:
    return InterpreterError(
        f"its interpreter on node {event['node']} {what}: {event['reason'] or 'exit code 0'}\n{event['stderr']}".strip()
    )
