"""Scoring any audio with a build's models, in this process."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kit.data.progress import track
from kit.runtime.audio import AUDIO_SUFFIXES, list_audio
from kit.runtime.birds import name_birds
from kit.runtime.ensemble import Member, score_files
from kit.runtime.errors import InputError
from kit.runtime.loading import load_networks
from kit.runtime.mounts import MODELS_FOLDER
from kit.runtime.rows import score_table
from kit.runtime.trees import Rescorers, load_rescorers, rescore_files
from kit.ship.build import Build


def gather_audio(inputs: Sequence[Path]) -> list[Path]:
    """The given files, and those directly in the given folders, each once."""
    by_stem: dict[str, Path] = {}
    for given in inputs:
        if not given.exists():
            raise InputError(f"{given}: no such file or folder. Check the path.")
        paths = list_audio(given) if given.is_dir() else [given]
        if not paths:
            raise InputError(f"{given}: holds no audio. Give a folder of {', '.join(sorted(AUDIO_SUFFIXES))} files.")
        for path in paths:
            if not (first := by_stem.setdefault(path.stem, path)).samefile(path):
                raise InputError(f"{path}: its rows would have the same names as those of {first}. Rename one.")
    return list(by_stem.values())


def load_members(build: Build) -> tuple[list[Member], Rescorers]:
    build.verify()
    folders = {folder.name: folder for folder in (build.dataset / MODELS_FOLDER).iterdir()}
    parts = [member.model_dump() for member in build.record.members], folders, build.record.classes
    return load_networks(*parts)[1], load_rescorers(*parts)


def predict_table(build: Build, paths: Sequence[Path]) -> tuple[pd.DataFrame, list[str]]:
    """The submission table of the files that can be read, and an error for each that cannot."""
    (members, rescorers), post = load_members(build), build.record.processing()
    files = list(track(score_files(paths, members), "Scoring", len(paths)))
    table = score_table(rescore_files(files, rescorers), members, build.record.classes, post)
    if post.threshold is not None:
        table = name_birds(table, post.threshold, post.nocall_below)
        if table.index.has_duplicates:
            row = table.index[table.index.duplicated()][0]
            raise InputError(f"{row}: two files would have this row, since rows leave out the date. Rename one.")
    return table, [file.error for file in files if file.error]
