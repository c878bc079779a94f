"""Scoring any audio with a build's models, in this process."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import pandas as pd

from kit.data.progress import track
from kit.runtime.audio import AUDIO_SUFFIXES, list_audio
from kit.runtime.birds import name_birds
from kit.runtime.ensemble import Member, score_files
from kit.runtime.errors import InputError
from kit.runtime.files import reachable
from kit.runtime.loading import load_networks
from kit.runtime.mounts import MODELS_FOLDER
from kit.runtime.ogg import find_broken_page, is_ogg
from kit.runtime.rows import row_ids, score_table
from kit.runtime.trees import Rescorers, load_rescorers, rescore_files
from kit.ship.build import Build

log = logging.getLogger(__name__)


def gather_audio(inputs: Sequence[Path]) -> list[Path]:
    """The given files, and those directly in the given folders, each once."""
    found: dict[tuple[str, Path], Path] = {}
    for given in inputs:
        if not reachable(given).exists():
            raise InputError(f"{given}: no such file or folder. Check the path.")
        paths = list_audio(given) if given.is_dir() else [given]
        if not paths:
            raise InputError(f"{given}: holds no audio. Give a folder of {', '.join(sorted(AUDIO_SUFFIXES))} files.")
        for path in paths:
            found.setdefault((path.stem, path.resolve()), path)
    return list(found.values())


def row_names(paths: Sequence[Path]) -> dict[Path, str]:
    """A file's stem; or where several share one, its path from the folder that holds them all."""
    by_stem = defaultdict[str, list[Path]](list)
    for path in paths:
        by_stem[path.stem].append(path)
    names: dict[Path, str] = {}
    for stem, same in by_stem.items():
        whole = [Path(os.path.abspath(path)).parts for path in same]  # noqa: PTH100 (resolving would rename a link)
        shared = sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*whole, strict=False)))
        own = [Path(*parts[shared:]).as_posix() for parts in whole]
        names |= dict(zip(same, own if len(same) > 1 else [stem], strict=True))
    return names


def load_members(build: Build) -> tuple[list[Member], Rescorers]:
    build.verify()
    folders = {folder.name: folder for folder in (build.dataset / MODELS_FOLDER).iterdir()}
    parts = [member.model_dump() for member in build.record.members], folders, build.record.classes
    return load_networks(*parts)[1], load_rescorers(*parts)


def predict_table(build: Build, paths: Sequence[Path]) -> tuple[pd.DataFrame, list[str]]:
    """The submission table of the files that can be read, and an error for each that cannot."""
    (members, rescorers), post = load_members(build), build.record.processing()
    files = list(track(score_files(paths, members), "Scoring", len(paths)))
    for file in files:
        if file.scores and is_ogg(file.path) and (fault := find_broken_page(file.path)):
            log.warning("%s: %s, so its rows are those of the audio that is left", file.path, fault)
    table = score_table(rescore_files(files, rescorers), members, build.record.classes, post)
    names = row_names(paths)
    rows = (
        names[file.path] + row.removeprefix(file.path.stem)
        for file in files
        for row in row_ids(file.path, file.windows)
    )
    table.index = pd.Index(rows, name="row_id")
    if post.threshold is not None:
        table = name_birds(table, post.threshold, post.nocall_below)
        if table.index.has_duplicates:
            row = table.index[table.index.duplicated()][0]
            raise InputError(f"{row}: two files would have this row, since rows leave out the date. Rename one.")
    return table, [file.error for file in files if file.error]
