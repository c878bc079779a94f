"""Progress on stderr: a bar in a terminal, and elsewhere a plain line now and then."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import batched, chain
from operator import length_hint
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from kit.runtime.crew import usable_cores

log = logging.getLogger(__name__)

LINE_EVERY_S = 30.0
PACE_MEMORY_S = 3600  # rich's own is too short for steps that take a minute

console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False)


@contextmanager
def showing_progress(description: str, total: int, completed: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number that are done."""
    if console.is_terminal:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        with Progress(
            *columns, TimeRemainingColumn(), console=console, transient=True, speed_estimate_period=PACE_MEMORY_S
        ) as bar:
            task = bar.add_task(description, total=total, completed=completed)
            yield lambda done: bar.update(task, completed=done)
        return
    started = last_line = time.monotonic()

    def report(done: int) -> None:
        nonlocal last_line
        if (now := time.monotonic()) - last_line >= LINE_EVERY_S and completed < done < total:
            last_line, left_s = now, (now - started) * (total - done) / (done - completed)
            left = f"{left_s:.0f} s" if left_s < 120 else f"{left_s / 60:.0f} min"
            log.info("%s: %d of %d, about %s left", description, done, total, left)

    yield report


def track[T](items: Iterable[T], description: str, total: int | None = None, completed: int = 0) -> Iterator[T]:
    with showing_progress(description, total or length_hint(items), completed) as report:
        for done, item in enumerate(items, completed + 1):
            yield item
            report(done)


def track_in_threads[T, Result](function: Callable[[T], Result], items: Sequence[T], description: str) -> list[Result]:
    """The results in order. Many items go several to a job, since handing out a job takes time too."""
    per_job = min(32, 1 + len(items) // 1000)
    jobs = batched(items, per_job, strict=False)
    with ThreadPoolExecutor(usable_cores()) as pool:
        try:
            results = chain.from_iterable(pool.map(lambda job: list(map(function, job)), jobs))
            return list(track(results, description, len(items)))
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def watching_size(path: Path) -> Iterator[None]:
    """Show how far a file has grown, also while `sys.stderr` is redirected."""

    def describe() -> str:
        with suppress(FileNotFoundError):
            return f"{path.stat().st_size / 1e6:,.0f} MB"
        return ""

    with Live(console=Console(file=sys.stderr), get_renderable=describe, transient=True, redirect_stdout=False):
        yield
