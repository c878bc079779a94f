"""Evidence from the recordings that every run held out: as they are, or mixed into soundscapes."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import pandas as pd

from kit.data.backgrounds import background_sources
from kit.data.catalogue import read_catalogue
from kit.data.duplicates import find_duplicates
from kit.data.folder import DataFolder
from kit.data.folds import NEVER_HELD_OUT
from kit.data.recording import Recording, archive_id, recording_truth
from kit.data.resources import file_stamp, source_hashes
from kit.data.scenes import arrange_scenes
from kit.data.scores import read_scores
from kit.plan.evidence import Evidence, from_tables
from kit.plan.predictions import FilesByFolds, computed_scores
from kit.runtime.audio import has_sound
from kit.runtime.rows import row_ids, row_stem
from kit.train.run import FOLDS_FILE, OUT_OF_FOLD_FILE, Run

MIXED_RECORDINGS = 1500
ENOUGH_CLASSES = 0.5  # of its own, that a run must have held out to be judged


class HeldOut:
    def __init__(self, runs: Sequence[Run], data: DataFolder) -> None:
        self.runs, self.data = runs, data
        recordings = read_catalogue(data).recordings
        copy_of, species = find_duplicates(recordings).tolist(), {recording.primary for recording in recordings}
        self.models: dict[int, dict[Recording, int]] = {}  # for each run that can be judged
        for number, run in enumerate(runs):
            models, own = unheard_models(run, recordings, copy_of), species & set(run.record.classes)
            if own and len({recording.primary for recording in models} & own) >= ENOUGH_CLASSES * len(own):
                self.models[number] = models
        self.recordings = [r for r in recordings if self.models and all(r in own for own in self.models.values())]

    def out_of_fold(self) -> Evidence | None:
        """From the scores that training kept."""
        tables = {number: read_scores(self.runs[number].folder / OUT_OF_FOLD_FILE) for number in self.models}
        truth = recording_truth(self.recordings, self.data.classes)
        kept = {n: table[table.index.isin(truth.index)] for n, table in tables.items() if table is not None}
        return from_tables("out-of-fold", truth, kept, str) if kept else None

    def mixed(self) -> Evidence | None:
        """A soundscape holds only recordings that, in each run, one and the same model has not heard."""
        backgrounds = list(filter(has_sound, background_sources(self.data, for_validation=True)))
        if not (backgrounds and self.recordings):
            return None
        groups: dict[tuple[int, ...], list[Recording]] = defaultdict(list)
        for recording in evenly_by_species(self.recordings, MIXED_RECORDINGS):
            groups[tuple(own[recording] for own in self.models.values())].append(recording)
        scenes = dict(zip(groups, arrange_scenes(list(groups.values()), backgrounds), strict=True))
        heard = {
            row: recordings
            for own in scenes.values()
            for scene in own
            for row, recordings in zip(row_ids(Path(scene.name), len(scene.windows)), scene.windows, strict=True)
        }
        labels = recording_truth([recording for own in heard.values() for recording in own], self.data.classes)
        truth = (
            labels.groupby([row for row, own in heard.items() for _ in own]).max().reindex(list(heard), fill_value=0)
        )
        sounds = [[file_stamp(recording.path) for recording in own] for own in heard.values()]
        audio_key = list(heard), sounds, list(map(file_stamp, backgrounds)), source_hashes("data/scenes.py")

        with tempfile.TemporaryDirectory(prefix="birdclef-") as scratch:
            written = cache(lambda folds: [scene.write(Path(scratch)) for scene in scenes[folds]])

            def files(place: int) -> FilesByFolds:
                by_fold: dict[tuple[int, ...], list[Path]] = defaultdict(list)
                for folds in scenes:
                    by_fold[folds[place],] += written(folds)
                return by_fold

            tables = {
                number: computed_scores(self.runs[number], self.data, audio_key, partial(files, place))
                for place, number in enumerate(self.models)
            }
        return from_tables("mixed", truth, tables, row_stem)


def unheard_models(run: Run, recordings: Sequence[Recording], copy_of: Sequence[int]) -> dict[Recording, int]:
    """For each recording that has one, a model of the run that trained neither on it nor on a copy."""
    if (table := read_scores(run.folder / FOLDS_FILE)) is None:
        return {}
    by_name, folds_of = defaultdict[str, set[int]](set), defaultdict[int, set[int]](set)
    for filename, fold in zip(table.index, table["fold"].astype(int), strict=True):
        for name in (without_suffix(filename), archive_id(filename)):
            by_name[name].add(fold)
    by_name[""].clear()
    for recording, first in zip(recordings, copy_of, strict=True):
        folds_of[first] |= by_name[without_suffix(recording.filename)] | by_name[recording.archive_id]
    if not any(folds_of.values()):  # the files have been renamed, so there is no telling which it heard
        return {}
    sole = {first: max(folds, default=0) for first, folds in folds_of.items() if len(folds) < 2}
    pairs = ((recording, sole.get(first, NEVER_HELD_OUT)) for recording, first in zip(recordings, copy_of, strict=True))
    return {recording: fold for recording, fold in pairs if fold != NEVER_HELD_OUT}


def without_suffix(filename: str) -> str:
    return filename.rpartition(".")[0] or filename


def evenly_by_species(recordings: Sequence[Recording], count: int) -> list[Recording]:
    turn_r = pd.Series(0, [recording.primary for recording in recordings]).groupby(level=0).cumcount().to_numpy()
    return [recordings[index] for index in turn_r.argsort(kind="stable")[:count]]
