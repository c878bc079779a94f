"""Progress bars. They go to stderr, and only when it is a terminal."""

import io
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False)


def track(items: Iterable[T], description: str, total: int | None = None, completed: int = 0) -> Iterator[T]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        yield from progress.track(items, total, completed, description=description)


@contextmanager
def watching_size(path: Path) -> Iterator[None]:
    """Show how far a file has grown, also while `sys.stderr` is redirected."""

    def describe() -> str:
        with suppress(FileNotFoundError):
            return f"{path.stat().st_size / 1e6:,.0f} MB"
        return ""

    with Live(console=Console(file=sys.stderr), get_renderable=describe, transient=True, redirect_stdout=False):
        yield


@contextmanager
def third_party_silenced() -> Iterator[None]:
    """For a library that warns of its own internals, or draws bars of its own where `--json` puts its result."""
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield
