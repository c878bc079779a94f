"""Threads that nobody has to wait for. Python cannot kill one that hangs, so it is left behind and replaced."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue
from threading import Lock, Thread, current_thread
from typing import Any, Self

TICK_S = 0.05
CORES_VARIABLE = "BIRDCLEF_CORES"


class Hung(Exception):
    """A job gave no sign of life for longer than the crew's patience."""


class Stopped(Exception):
    """The crew's deadline has passed."""


class Crew:
    """Runs jobs in the order given, `size` at a time. Times are `time.monotonic()` readings."""

    def __init__(
        self, size: int, patience_s: float = math.inf, deadline: float = math.inf, grace_s: float = 10
    ) -> None:
        self.size, self.patience_s, self.deadline, self.grace_s = size, patience_s, deadline, grace_s
        self.jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self.busy: dict[Thread, tuple[Future[Any], float]] = {}  # each thread's job and its last sign of life
        self.lock, self.has_stragglers = Lock(), False

    def __enter__(self) -> Self:
        for _ in range(self.size):
            self._hire()
        return self

    def __exit__(self, *error: object) -> None:
        """Give the running jobs `grace_s` to notice, since Python can crash if it exits under one."""
        self.deadline = -math.inf
        with self.lock:
            running = [future for future, _ in self.busy.values()]
        for _ in range(self.size):
            self.jobs.put(None)
        self.has_stragglers |= bool(wait(running, self.grace_s).not_done)

    def start[Outcome](self, job: Callable[[], Outcome]) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        self.jobs.put((future, job))
        return future

    def finish[Outcome](self, future: Future[Outcome]) -> Outcome:
        """Wait for a job. Raises its error, or `Hung`, or `Stopped`."""
        while not wait([future], TICK_S).done:
            self.check_in()
            self._replace_hung()
        return future.result()

    def run[Outcome](self, job: Callable[[], Outcome]) -> Outcome:
        return self.finish(self.start(job))

    def check_in(self) -> None:
        """A long job calls this between its steps, as a sign of life and to learn that it should stop."""
        now, thread = time.monotonic(), current_thread()
        if now > self.deadline:
            raise Stopped
        with self.lock:
            if thread in self.busy:
                self.busy[thread] = self.busy[thread][0], now

    def conduct[Item, Outcome](self, task: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """Each item's outcome, in order. A task must only start jobs and wait for them, so that it cannot hang."""
        with ThreadPoolExecutor(self.size + 1) as conductors:  # one more, so that a job is always waiting
            try:
                yield from conductors.map(task, items)
            except BaseException:
                self.deadline = -math.inf  # after Ctrl-C or an error, nobody wants the rest of a long file
                raise

    def _hire(self) -> None:
        Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while order := self.jobs.get():
            future, job = order
            if not future.set_running_or_notify_cancel():
                continue
            with self.lock:
                self.busy[current_thread()] = future, time.monotonic()
            try:
                outcome, error = job(), None
            except BaseException as raised:
                outcome, error = None, raised
            with self.lock:
                if self.busy.pop(current_thread(), None) is None:
                    return  # it has been replaced
            future.set_exception(error) if error else future.set_result(outcome)

    def _replace_hung(self) -> None:
        with self.lock:
            for thread, (future, since) in list(self.busy.items()):
                if time.monotonic() - since > self.patience_s:
                    del self.busy[thread]
                    future.set_exception(Hung(f"no progress for {self.patience_s:g} s"))
                    self.has_stragglers = True
                    self._hire()


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get(CORES_VARIABLE, cores)))
