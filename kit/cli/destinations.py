"""Checks of where a command is to write, made before its work."""

import os
from pathlib import Path

from kit.data.competition import Competition
from kit.data.metrics import SOLUTION_FILE
from kit.runtime.errors import InputError


def require_writable(out: Path) -> None:
    folder = next(each for each in out.absolute().parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{out}: cannot be written, since {folder} is read-only or no folder. Choose another place.")


def require_csv_out(out: Path, competition: Competition) -> None:
    """Scores may replace an earlier CSV, but not the competition's tables or any other file."""
    tables = {
        SOLUTION_FILE,
        competition.layout.sample,
        competition.layout.metadata,
        competition.layout.soundscape_labels,
    }
    if out.is_dir() or (out.exists() and out.stat().st_size and (out.suffix.lower() != ".csv" or out.name in tables)):
        raise InputError(f"{out}: exists, and is not an earlier table of scores. Choose another --out.")
    require_writable(out)


def require_suffix(out: Path | None, *suffixes: str) -> None:
    """So that a picture or a page never replaces a table or a recipe."""
    if out and (out.is_dir() or out.suffix.lower() not in suffixes):
        raise InputError(f"{out}: not a name for this file. End it in {' or '.join(suffixes)}.")
    if out:
        require_writable(out)


def require_picture(out: Path | None) -> None:
    require_suffix(out, ".png", ".svg", ".pdf")
