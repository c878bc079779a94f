"""Folders that appear whole or not at all, and work that two commands must not do at once."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from kit.data.documents import fingerprint
from kit.data.resources import cache_folder
from kit.runtime.files import failing_as

log = logging.getLogger(__name__)


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder to fill, which then takes the place of `target`."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with failing_as(target), tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        draft, old = Path(scratch, "new"), Path(scratch, "old")
        draft.mkdir()
        yield draft
        try:
            if target.exists():
                target.rename(old)
            draft.rename(target)
        finally:  # Ctrl-C between the two must not take the old one with it
            if old.exists() and not target.exists():
                old.rename(target)


def copy_files(paths: Iterable[Path], folder: Path) -> None:
    """Unlike `copytree`, it stops at a full disk, with the system's own error."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        shutil.copyfile(path, folder / path.name)


@contextmanager
def exclusively(activity: str) -> Iterator[bool]:
    """Wait until none of this user's other commands, in any folder, is at the same activity. Yield whether one was."""
    lock = FileLock(cache_folder() / "locks" / fingerprint(activity))
    try:
        held, has_waited = lock.acquire(timeout=0), False
    except Timeout:
        log.info("Waiting for another command that is %s", activity)
        held, has_waited = lock.acquire(), True
    with held:
        yield has_waited


def cached_folder(kind: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder for `key`, which `fill` makes the first time."""
    folder = cache_folder() / kind / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            with staged_folder(folder) as draft:
                fill(draft)
    return folder
