"""Hashing files, and writing them whole or not at all."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

WRITE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def reachable(path: Path) -> Path:
    """Raises for a path in a folder that may not be entered, which pathlib's tests would take for a missing one."""
    try:
        path.stat()
    except PermissionError:
        raise
    except (OSError, ValueError):
        pass
    return path


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def failing_as(path: Path) -> Iterator[None]:
    """A full disk's error names no file, or only a draft."""
    try:
        yield
    except OSError as error:
        if error.errno in WRITE_FAULTS or f".{path.name}." in str(error.filename):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with failing_as(path):
            yield draft
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
