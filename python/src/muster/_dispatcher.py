"""Hand calls to interpreters."""

from __future__ import annotations

import functools
import marshal
import math
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _flags
from ._backlog import MOST_AHEAD, Backlog
from ._bridge import DATA, END, EVENT
from ._calls import Call
from ._client import Client
from ._errors import Error, InitializerError, InterpreterError, StoppedError, TimeLimitError
from ._future import Future
from ._interpreter import Interpreter, Surroundings
from ._setup import DURATION, FIRST, RECALL, RESULT
from ._supply import Settings, Supply

# These kinds of event are no frames. WAKE only makes the thread look at its state again.
WAKE, RECHECK, DROP, STOP = range(-4, 0)
# A call that has taken this long is no longer expected to be short.
STUCK_S = 0.2
# About so much goes to an interpreter at a time.
BATCH_BYTES = 1 << 20
# A call fails once it has been lost with its node so many times.
MOST_LOSSES = 3
# With no interpreter ready, the pending calls fail once so many could not start.
MOST_FAILED_STARTS = 32


class Dispatcher:
    """Asks for as many interpreters as its calls need, gives them the calls, and releases them when they are idle.

    An executor has one for each kind of interpreter, and an actor has one. Its state belongs to its own thread, which
    also runs the futures' callbacks. Other threads use only what has no underscore.
    """

    def __init__(self, client: Client, settings: Settings, is_crowded: Callable[[], bool] = lambda: False) -> None:
        """While `is_crowded`, others need the room of its idle interpreters."""
        self._bridge = client._bridge
        self._settings = settings
        self._is_crowded = is_crowded
        self._is_actor = bool(settings.actor)
        self._at_most_once = _flags.word(settings.flags.get("at_most_once")) in ("true", "1")
        self._pid = os.getpid()
        # The bridge and futures keep their listeners, so those must refer only to the queue.
        events = self._events = queue.SimpleQueue[tuple[int, int, Any]]()
        self._supply = Supply(client, settings, lambda *frame: events.put(frame))
        self._surroundings = Surroundings(client, settings, lambda link, blob: events.put((DROP, link, blob)))
        self.backlog = Backlog(self._is_actor, lambda key: events.put((RECHECK, key, None)))
        # The connected ones, by their links.
        self._interpreters: dict[int, Interpreter] = {}
        self._failed_starts = 0
        self._restarts = 0

        self._wake_is_queued = False
        self._closing = False
        self._abort_error: BaseException | None = None
        # Once the thread has ended, this fails each new call. The lock guards it.
        self._final_error: BaseException | None = None
        self._lock = threading.RLock()
        self.ended: Future[None] = Future()
        self.thread = threading.Thread(target=self._run, name="muster calls", daemon=True)

    def start(self) -> None:
        """Ask for the first interpreter here, so that a wrong flag is raised to the caller."""
        self._supply.request(1)
        self.thread.start()

    def add(self, call: Call) -> None:
        if os.getpid() != self._pid:
            raise Error("a forked process cannot use its parent's executors and actors: make its own")
        call.future._stop = functools.partial(self._events.put, (STOP, 0, call))
        with self._lock:
            if self._final_error:
                call.fail(self._final_error)
                return
            self.backlog.add(call)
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

    def interpreters(self) -> int:
        return len(self._interpreters)

    def _run(self) -> None:
        try:
            while not self._abort_error and (not self._closing or self.backlog or self._has_tasks()):
                self._wake_is_queued = False
                self._step()
                self._handle_events()
            error = self._abort_error or Error("it has been shut down")
        except BaseException as raised:
            error = raised
        with self._lock:
            self._final_error = error
        for interpreter in self._interpreters.values():
            for call in interpreter.calls:
                call.fail(error)
        self.backlog.fail(error, blocked_too=True)
        if self._has_tasks():
            self._supply.end_all()
        self._interpreters.clear()
        self.ended.set_result(None)

    def _step(self) -> None:
        self.backlog.sort_out()
        for interpreter in self._interpreters.values():
            self._attend(interpreter)
        self._dispatch()
        if not self.backlog.pending:
            self._scale_down()
        elif not self._is_actor:
            self._scale_up()
        if self._closing and not self.backlog and not self._has_tasks():
            self._events.put((WAKE, 0, None))

    def _has_tasks(self) -> bool:
        return bool(self._interpreters or self._supply.starting_jobs())

    def _active(self) -> list[Interpreter]:
        return [interpreter for interpreter in self._interpreters.values() if not interpreter.released]

    def _handle_events(self) -> None:
        """Wait for one, and handle all that have come. An executor also wakes to find idle and stuck interpreters."""
        try:
            events = [self._events.get(timeout=STUCK_S if self._interpreters and not self._is_actor else None)]
        except queue.Empty:
            return
        events += [self._events.get() for _ in range(self._events.qsize())]
        for kind, link, payload in events:
            if kind == DATA and link in self._interpreters:
                self._handle_data(self._interpreters[link], payload)
            elif kind == RECHECK:
                self.backlog.unblock(link)
            elif kind == DROP and link in self._interpreters:
                self._interpreters[link].drop(payload)
            elif kind == STOP:
                self._handle_stop(payload)
            elif kind == EVENT:
                self._handle_event(link, payload)
            elif kind == END:
                raise Error("its client has been closed")

    def _handle_data(self, interpreter: Interpreter, data: bytes) -> None:
        for kind, number, payload in interpreter.receive(data):
            if kind == RECALL:
                # It has dropped the last so many of its calls.
                self.backlog.put_back([interpreter.calls.pop() for _ in range(number)][::-1])
                interpreter.recalling = False
                continue
            call = interpreter.calls.popleft()
            answer = marshal.loads(payload[DURATION.size :])
            error = call.files_error if kind == RESULT else call.exception(*answer)
            if interpreter.ready or interpreter.released:
                self.backlog.record_duration(call.function.kind, DURATION.unpack_from(payload)[0])
                self._finish(interpreter, call, answer, error)
            else:
                self._finish_first_call(interpreter, error)
            if self._abort_error:
                raise self._abort_error

    def _finish(self, interpreter: Interpreter, call: Call, answer: Any, error: BaseException | None) -> None:
        interpreter.answers += 1
        if error is None:
            call.succeed(interpreter.requests.receive(answer))
        elif call.may_retry():
            call.files_error = None
            self.backlog.put_back([call])
        else:
            call.fail(error)

    def _finish_first_call(self, interpreter: Interpreter, error: BaseException | None) -> None:
        if error is None:
            interpreter.ready = True
            return
        if self._is_actor:
            raise error
        interpreter.setup_error = InitializerError(f"the initializer has failed on node {interpreter.node}: {error!r}")
        interpreter.setup_error.__cause__ = error
        interpreter.release()

    def _handle_stop(self, call: Call) -> None:
        call.is_stopped = True
        for interpreter in self._interpreters.values():
            # It may have been sent ahead, behind one that takes long.
            if call in interpreter.calls and call is not interpreter.calls[0]:
                interpreter.recall()

    def _attend(self, interpreter: Interpreter) -> None:
        """Send a new one its first call, and end one that is spent or whose call must not go on."""
        if interpreter.released or not interpreter.has_files:
            return
        call = interpreter.calls[0] if interpreter.calls else None
        if call is None and not interpreter.ready:
            self._begin(interpreter)
        elif interpreter.answers >= self._settings.most_calls:
            interpreter.release()
        elif call and call.is_stopped:
            self._end_call(interpreter, StoppedError("the call has been stopped"))
        elif call and interpreter.begun_at and time.monotonic() > interpreter.begun_at + call.limits.seconds:
            self._end_call(interpreter, TimeLimitError(f"the call has passed its limit of {call.limits.seconds:g} s"))

    def _begin(self, interpreter: Interpreter) -> None:
        if self._settings.first_call is None:
            interpreter.ready = True
            return
        first = self._settings.first_call()
        if obstacle := first.obstacle():
            obstacle._when_done(functools.partial(_wake, self._events))
        elif first.start():
            interpreter.send([first], FIRST)
        else:
            # It has ended as its input has.
            first.future.result()

    def _end_call(self, interpreter: Interpreter, error: Error) -> None:
        """Only the end of its process stops any call, so that is how all are stopped."""
        interpreter.ended_for = interpreter.calls[0], error
        interpreter.released, interpreter.ready = True, False
        self._supply.end(interpreter.job, interpreter.task)

    def _handle_event(self, link: int, event: dict[str, Any]) -> None:
        """The kinds of event are described in internal/frontend/bridge/interpreters.go."""
        job = event["job"]
        starting = self._supply.starting
        if event["warning"]:
            self._bridge.warn([event["warning"]])
        elif event["spare"]:
            starting[job] -= event["spare"]
            if job not in self._supply.withdrawn:
                error = InterpreterError(f"job {job}, which was to run its interpreters, was cancelled")
                self._handle_failed_start(error)
        elif not event["ended"]:
            starting[job] -= 1
            self._interpreters[link] = Interpreter(self._surroundings, link, job, event["task"])
        elif link:
            self._handle_exit(self._interpreters.pop(link), event)
        else:
            starting[job] -= 1
            self._handle_failed_start(_describe("could not start", event), event["lost"])

    def _handle_exit(self, interpreter: Interpreter, event: dict[str, Any]) -> None:
        """Fail the call that an interpreter was running, or let it run again. Its other calls wait again."""
        interpreter.printer.flush()
        if interpreter.released and not interpreter.setup_error and not interpreter.ended_for:
            return
        if not interpreter.ready and not interpreter.ended_for:
            self._handle_failed_start(interpreter.setup_error or _describe("could not start", event), event["lost"])
            return
        error = _describe("has ended", event)
        calls = list(interpreter.calls)
        if calls and (final := self._verdict(calls[0], interpreter, error, event["lost"])):
            calls.pop(0).fail(final)
        self.backlog.put_back(calls)
        if self._is_actor:
            self._restart(error)

    def _verdict(self, call: Call, interpreter: Interpreter, error: Error, is_lost: bool) -> Error | None:
        """Return the error of the call that was running, or None if it is to run again."""
        if interpreter.ended_for and interpreter.ended_for[0] is call:
            error = interpreter.ended_for[1]
        # The one that it was ended for may have finished just in time.
        elif (is_lost or interpreter.ended_for) and not self._at_most_once and not self._is_actor:
            call.losses += 1
            if call.losses < MOST_LOSSES:
                return None
        return None if call.may_retry() else error

    def _restart(self, error: BaseException) -> None:
        self._restarts += 1
        if self._restarts > self._settings.restarts:
            raise error
        self._bridge.warn([f"the actor {self._settings.flags['name']} is made anew, as {error}"])
        self._supply.request(1)

    def _handle_failed_start(self, error: BaseException, is_lost: bool = False) -> None:
        """Calls go on waiting for as long as another interpreter may serve them."""
        if self._is_actor and not is_lost:
            raise error
        if self._is_actor:
            self._restart(error)
            return
        self._failed_starts += 1
        if any(interpreter.ready for interpreter in self._interpreters.values()):
            self._bridge.warn([str(error)])
            return
        another_may_start = self._active() or self._supply.starting_jobs()
        if self._failed_starts >= MOST_FAILED_STARTS or not another_may_start:
            self._failed_starts = 0
            self.backlog.fail(error)

    def _dispatch(self) -> None:
        """Share the pending calls out, and take calls back from an interpreter that is stuck in one before them."""
        ready = [each for each in self._interpreters.values() if each.ready and not each.recalling]
        ready.sort(key=lambda interpreter: len(interpreter.calls))
        for served, interpreter in enumerate(ready):
            fair_share = math.ceil(len(self.backlog.pending) / (len(ready) - served))
            if calls := self._take_calls(interpreter, fair_share):
                interpreter.send(calls)
        if self._is_actor:
            return
        for interpreter in ready:
            if len(interpreter.calls) > 1 and interpreter.silent_s() > STUCK_S:
                interpreter.recall()

    def _take_calls(self, interpreter: Interpreter, most: int) -> list[Call] | None:
        """Take the next calls of one kind, as many as the interpreter may get."""
        while self.backlog.pending:
            first = self.backlog.pending[0]
            capacity = min(self._capacity(interpreter, first), self._settings.most_calls - interpreter.answers)
            room = min(capacity - len(interpreter.calls), most)
            if room <= 0:
                break
            size = first.function.packed.size() + first.arguments.packed.size()
            calls = self.backlog.take(first.function.kind, min(room, 1 + BATCH_BYTES // (1 + size)))
            # If all of these have been cancelled, the next kind has its turn.
            if calls != []:
                return calls
        return None

    def _capacity(self, interpreter: Interpreter, call: Call) -> int:
        if self._is_actor:
            return MOST_AHEAD
        # Of calls that were sent ahead to a lost node, nobody knows how many have run.
        if self._at_most_once:
            return 1
        kind = call.function.kind
        if interpreter.calls and (interpreter.calls[-1].function.kind != kind or interpreter.silent_s() > STUCK_S):
            return 1
        return self.backlog.most_ahead(kind)

    def _scale_up(self) -> None:
        active, coming = self._active(), self._supply.coming()
        # Nodes on which none can start are not asked again and again.
        if self._failed_starts and (active or coming):
            return
        busy = sum(bool(interpreter.calls) and interpreter.ready for interpreter in active)
        lacking = min(self._settings.most_interpreters, len(self.backlog.pending) + busy) - len(active) - coming
        # Asking for no fewer than are yet to come keeps the jobs few.
        if lacking >= max(1, coming):
            self._supply.request(lacking)

    def _scale_down(self) -> None:
        active = self._active()
        is_over = self._closing and not self.backlog
        idle_s = min(self._settings.idle_s, STUCK_S if self._is_crowded() else math.inf)
        for interpreter in active:
            if not interpreter.calls and (is_over or interpreter.silent_s() > idle_s):
                interpreter.release()
        # Before any call has been answered, the interpreters that are on their way are kept for the first ones.
        has_served = any(each.answers for each in active) if active else bool(self.backlog.durations)
        if is_over or has_served and not self._is_actor:
            self._supply.withdraw()


def _wake(events: queue.SimpleQueue[tuple[int, int, Any]], _: object) -> None:
    events.put((WAKE, 0, None))


def _describe(what: str, event: dict[str, Any]) -> InterpreterError:
    reason = event["reason"] or "exit code 0"
    return InterpreterError(f"its interpreter on node {event['node']} {what}: {reason}\n{event['stderr']}".strip())
