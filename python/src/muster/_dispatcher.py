"""Hand calls to interpreters. Each interpreter is a task, so the server decides where and when it runs."""

from __future__ import annotations

import collections
import contextlib
import math
import queue
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from . import _bundles, _flags, _interpreter
from ._bridge import DATA, END, EVENT
from ._calls import Call
from ._client import Client, Job
from ._errors import Error, InterpreterError
from ._interpreter import Interpreter
from ._worker import DURATION, RECALL

# This kind of event is no frame. It only makes the thread look at its state again.
WAKE = -1
# Short calls are sent ahead, up to this many seconds' worth, so that an interpreter does not wait for the network.
AHEAD_S = 0.05
MOST_AHEAD = 2000
MOST_AHEAD_BYTES = 1 << 20
# A call that has taken this long is no longer expected to be short.
STUCK_S = 0.2
# A call fails once it has been lost with its node so many times.
MOST_LOSSES = 3
# With no interpreter ready, the pending calls fail once so many could not start.
MOST_FAILED_STARTS = 32
# The mean duration of a kind of call follows about so many of the latest, and is kept for so many kinds.
MEAN_WINDOW = 16
MOST_KINDS = 10_000


class Dispatcher:
    """Asks for as many interpreters as its calls need, gives them the calls, and releases them when they are idle.

    An executor has one, and so has each actor. Its state belongs to its own thread, which also runs the futures'
    callbacks. Other threads use only `add`, `close` and `pending`.
    """

    def __init__(
        self, client: Client, flags: dict[str, Any], python: str | None, most_interpreters: int, idle_s: float | None
    ) -> None:
        """With no `idle_s` it is an actor's: one interpreter, for as long as it lasts, that nothing can replace."""
        self._client = client
        self._bridge = client._bridge
        self._flags = {**flags, "command": _interpreter.command(python)}
        self._most_interpreters = most_interpreters
        self._is_actor = idle_s is None
        self._idle_s = math.inf if idle_s is None else idle_s
        self._at_most_once = _flags.word(flags.get("at_most_once")) in ("true", "1")
        self._bundles = _bundles.find(client._files)
        self._folder = Path.cwd()

        # The calls that no interpreter has.
        self.pending: collections.deque[Call] = collections.deque()
        self._events: queue.SimpleQueue[tuple[int, int, Any]] = queue.SimpleQueue()
        # The connected ones, by their links.
        self._interpreters: dict[int, Interpreter] = {}
        # Of each job, how many tasks have neither connected nor ended.
        self._starting: collections.Counter[int] = collections.Counter()
        # The jobs whose unplaced tasks have been cancelled, as they are not needed.
        self._withdrawn: set[int] = set()
        # Of each kind of call, the mean seconds and how many have ended.
        self._durations: dict[Hashable, tuple[float, int]] = {}
        self._failed_starts = 0

        self._wake_is_queued = False
        self._closing = False
        self._abort_error: BaseException | None = None
        # Once the thread has ended, this fails each new call. The lock guards it.
        self._final_error: BaseException | None = None
        self._lock = threading.RLock()
        self.thread = threading.Thread(target=self._run, name="muster calls", daemon=True)

    def start(self) -> None:
        """Ask for the first interpreter here, so that a wrong flag is raised to the caller."""
        self._request_interpreters(1)
        self.thread.start()

    def add(self, call: Call) -> None:
        with self._lock:
            if self._final_error:
                call.fail(self._final_error)
                return
            self.pending.append(call)
        if not self._wake_is_queued:
            self._wake_is_queued = True
            self._events.put((WAKE, 0, None))

    def close(self, abort: BaseException | None = None) -> None:
        """Release all once the calls have ended or, with `abort`, at once and fail them with that.

        The garbage collector may call it, so it takes no lock.
        """
        self._closing = True
        self._abort_error = self._abort_error or abort
        self._events.put((WAKE, 0, None))

    def _run(self) -> None:
        try:
            while not self._abort_error and not self._has_finished():
                self._wake_is_queued = False
                self._dispatch()
                self._scale()
                self._handle_events()
            raise self._abort_error or Error("it has been shut down")
        except BaseException as error:
            with self._lock:
                self._final_error = error
            for interpreter in self._interpreters.values():
                for call in interpreter.calls:
                    call.fail(error)
            self._fail_pending(error)
        if self._has_tasks():
            self._cancel_jobs()

    def _has_finished(self) -> bool:
        return self._closing and not self.pending and not self._has_tasks()

    def _has_tasks(self) -> bool:
        return bool(self._interpreters or self._starting_jobs())

    def _starting_jobs(self) -> list[int]:
        return [job for job, tasks in self._starting.items() if tasks > 0]

    def _active(self) -> list[Interpreter]:
        return [interpreter for interpreter in self._interpreters.values() if not interpreter.released]

    def _fail_pending(self, error: BaseException) -> None:
        # A future's callback may add calls, which are not to fail with these.
        for _ in range(len(self.pending)):
            self.pending.popleft().fail(error)

    def _cancel_jobs(self) -> None:
        with contextlib.suppress(Error):
            for job in self._starting:
                Job(self._bridge, job).cancel()

    def _handle_events(self) -> None:
        """Wait for one, and handle all that have come. An executor also wakes to find idle and stuck interpreters."""
        timeout = STUCK_S if self._interpreters and not self._is_actor else None
        try:
            events = [self._events.get(timeout=timeout)]
        except queue.Empty:
            return
        events += [self._events.get() for _ in range(self._events.qsize())]
        for kind, link, payload in events:
            if kind == DATA and link in self._interpreters:
                self._handle_data(self._interpreters[link], payload)
            elif kind == EVENT:
                self._handle_event(link, payload)
            elif kind == END:
                raise Error("its client has been closed")

    def _handle_data(self, interpreter: Interpreter, data: bytes) -> None:
        for kind, number, payload in interpreter.receive(data):
            if kind == RECALL:
                # It has dropped the last so many of its calls.
                self.pending.extendleft([interpreter.calls.pop() for _ in range(number)])
                interpreter.recalling = False
                continue
            call = interpreter.calls.popleft()
            interpreter.has_answered = True
            self._record_duration(call.kind, DURATION.unpack_from(payload)[0])
            call.finish(kind, payload[DURATION.size :])
            if self._abort_error:
                raise self._abort_error

    def _record_duration(self, kind: Hashable, seconds: float) -> None:
        mean, count = self._durations.get(kind, (0.0, 0))
        count += 1
        if len(self._durations) > MOST_KINDS:
            self._durations.clear()
        self._durations[kind] = (mean + (seconds - mean) / min(count, MEAN_WINDOW), count)

    def _handle_event(self, link: int, event: dict[str, Any]) -> None:
        """The kinds of event are described in internal/frontend/bridge/interpreters.go."""
        job = event["job"]
        if event["warning"]:
            self._bridge.warn([event["warning"]])
        elif event["spare"]:
            self._starting[job] -= event["spare"]
            if job not in self._withdrawn:
                error = InterpreterError(f"job {job}, which was to run its interpreters, was cancelled")
                self._handle_failed_start(error)
        elif not event["ended"]:
            self._starting[job] -= 1
            self._interpreters[link] = Interpreter(self._bridge, link, self._bundles, self._folder)
        elif link:
            self._handle_exit(self._interpreters.pop(link), event)
        else:
            self._starting[job] -= 1
            self._handle_failed_start(_describe("could not start", event))

    def _handle_exit(self, interpreter: Interpreter, event: dict[str, Any]) -> None:
        """Fail the call that an interpreter was running, or let it run again. Its other calls wait again."""
        if interpreter.released and not interpreter.setup_error:
            return
        if not interpreter.ready:
            self._handle_failed_start(interpreter.setup_error or _describe("could not start", event))
            return
        error = _describe("has ended", event)
        calls = interpreter.calls
        if self._is_actor:
            self.pending.extendleft(reversed(calls))
            raise error
        if calls:
            calls[0].losses += 1
            may_run_again = event["lost"] and not self._at_most_once and calls[0].losses < MOST_LOSSES
            if not may_run_again:
                calls.popleft().fail(error)
        self.pending.extendleft(reversed(calls))

    def _handle_failed_start(self, error: BaseException) -> None:
        """Calls go on waiting for as long as another interpreter may serve them."""
        if self._is_actor:
            raise error
        self._failed_starts += 1
        if any(interpreter.ready for interpreter in self._interpreters.values()):
            self._bridge.warn([str(error)])
            return
        another_may_start = self._active() or self._starting_jobs()
        if self._failed_starts >= MOST_FAILED_STARTS or not another_may_start:
            self._failed_starts = 0
            self._fail_pending(error)

    def _dispatch(self) -> None:
        """Share the pending calls out, and take calls back from an interpreter that is stuck in one before them."""
        ready = [each for each in self._interpreters.values() if each.ready and not each.recalling]
        ready.sort(key=lambda interpreter: len(interpreter.calls))
        for served, interpreter in enumerate(ready):
            fair_share = math.ceil(len(self.pending) / (len(ready) - served))
            if calls := self._take_calls(interpreter, fair_share):
                interpreter.send(calls)
        if self._is_actor:
            return
        for interpreter in ready:
            if len(interpreter.calls) > 1 and interpreter.silent_s() > STUCK_S:
                interpreter.recall()

    def _take_calls(self, interpreter: Interpreter, most: int) -> list[Call]:
        """Take the next calls of one kind, as many as the interpreter may get."""
        while self.pending:
            kind = self.pending[0].kind
            room = min(self._capacity(interpreter, kind) - len(interpreter.calls), most)
            if room <= 0:
                break
            # If all of these have been cancelled, the next kind has its turn.
            if calls := self._take_calls_of_kind(kind, room):
                return calls
        return []

    def _take_calls_of_kind(self, kind: Hashable, most: int) -> list[Call]:
        pending = self.pending
        calls: list[Call] = []
        size = 0
        while pending and pending[0].kind == kind:
            call = pending.popleft()
            if call.start():
                calls.append(call)
                size += len(call.payload)
            if len(calls) >= most or size >= MOST_AHEAD_BYTES:
                break
        return calls

    def _capacity(self, interpreter: Interpreter, kind: Hashable) -> int:
        """How many calls of a kind it may hold. That grows with the evidence that they are short."""
        if self._is_actor:
            return MOST_AHEAD
        # Of calls that were sent ahead to a lost node, nobody knows how many have run.
        if self._at_most_once:
            return 1
        if interpreter.calls:
            may_be_long = interpreter.calls[-1].kind != kind or interpreter.silent_s() > STUCK_S
            if may_be_long:
                return 1
        mean, count = self._durations.get(kind, (AHEAD_S, 0))
        return max(1, min(int(AHEAD_S / max(mean, 1e-6)), count, MOST_AHEAD))

    def _scale(self) -> None:
        # Starting a cancelled call tells those who wait for it.
        while self.pending and self.pending[0].future.cancelled():
            self.pending.popleft().start()
        if self.pending:
            self._scale_up()
        else:
            self._scale_down()

    def _scale_up(self) -> None:
        active = self._active()
        coming = sum(tasks for job, tasks in self._starting.items() if job not in self._withdrawn)
        # Nodes on which none can start are not asked again and again.
        has_others = active or coming
        if self._failed_starts and has_others:
            return
        busy = sum(bool(interpreter.calls) for interpreter in active)
        lacking = min(self._most_interpreters, len(self.pending) + busy) - len(active) - coming
        # Asking for no fewer than are yet to come keeps the jobs few.
        if lacking >= max(1, coming):
            self._request_interpreters(lacking)

    def _scale_down(self) -> None:
        active = self._active()
        for interpreter in active:
            is_unwanted = self._closing or interpreter.silent_s() > self._idle_s
            if is_unwanted and not interpreter.calls:
                interpreter.release()
        # Before any call has been answered, the interpreters that are on their way are kept for the first ones.
        has_served = any(interpreter.has_answered for interpreter in active) if active else bool(self._durations)
        if not self._closing and not has_served:
            return
        for job in self._starting_jobs():
            if job not in self._withdrawn:
                self._withdrawn.add(job)
                self._bridge.call("cancel", target=str(job), unplaced=True)

    def _request_interpreters(self, count: int) -> None:
        if self._is_actor:
            job = self._client._submit(table=_flags.table(self._flags, {}), serves="actor")
        else:
            job = self._client._submit(table=_flags.table({**self._flags, "array": range(count)}, {}), serves="calls")
        self._starting[job.id] = count
        # The bridge keeps its listeners, so this one must not refer to the dispatcher.
        events = self._events
        self._bridge.listen(job.id, lambda *frame: events.put(frame))


def _describe(what: str, event: dict[str, Any]) -> InterpreterError:
    reason = event["reason"] or "exit code 0"
    return InterpreterError(f"its interpreter on node {event['node']} {what}: {reason}\n{event['stderr']}".strip())
