"""Finding the best evidence that a data folder has for some runs."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from threading import Lock

import pandas as pd

from kit.data.folder import DataFolder
from kit.data.scores import read_scores
from kit.data.seams import are_joined_clips
from kit.data.soundscapes import LabelledSoundscapes
from kit.plan.evidence import WORDS, Evidence, EvidenceKind, aligned, common_rows, from_tables
from kit.plan.held_out import HeldOut
from kit.plan.predictions import soundscape_scores
from kit.runtime.crew import usable_cores
from kit.runtime.errors import InputError
from kit.runtime.rows import row_stem
from kit.train.run import FIRST_FOLD_FILE, RESCORED_FILE, SOUNDSCAPES_FILE, Run

MOST_SPECIES = 0.9
NEEDS = {
    "soundscapes": "a table of their labels",
    "out-of-fold": "runs that were trained with --set train.folds=5",
    "mixed": "unlabelled soundscapes, and runs that were trained with --set train.folds=5",
}


def gather_evidence(runs: Sequence[Run], data: DataFolder, kind: EvidenceKind | None = None) -> Evidence | None:
    """Of this kind, or else of the best kind there is."""
    if kind is None:
        return _best_evidence(runs, data)
    if kind == "soundscapes":
        evidence = labelled_evidence(runs, data)
    else:
        evidence = HeldOut(runs, data).mixed() if kind == "mixed" else HeldOut(runs, data).out_of_fold()
    if not _usable(evidence):
        raise InputError(f"{data.root}: has no {WORDS[kind]} to judge these runs on. That takes {NEEDS[kind]}.")
    return evidence


def _best_evidence(runs: Sequence[Run], data: DataFolder) -> Evidence | None:
    """One labelled file cannot show its own noise, so it comes last."""
    if (labelled := labelled_evidence(runs, data)) and labelled.judge.bundles > 1:
        return labelled
    has_recordings = (data.root / data.competition.layout.metadata).is_file()
    if not (has_recordings and any(len(run.record.weights) > 1 for run in runs)):
        return labelled
    plain = _usable((held_out := HeldOut(runs, data)).out_of_fold())
    species = len({recording.primary for recording in held_out.recordings})
    if plain and len(plain.scores) == len(held_out.models) and plain.scored_classes >= MOST_SPECIES * species:
        return plain
    return _usable(held_out.mixed()) or plain or labelled


def _usable(evidence: Evidence | None) -> Evidence | None:
    return evidence if evidence and evidence.scored_classes else None


def labelled_evidence(runs: Sequence[Run], data: DataFolder, folds: Mapping[int, int] = {}) -> Evidence | None:
    """From the labelled soundscapes. A run whose number is in `folds` is heard with only so many."""
    if not (everything := data.labelled_soundscapes):
        return None
    judged, labelled = _unheard(runs, everything)
    if not judged:
        return None
    stems, one_at_a_time = {path.stem for path in labelled.paths}, Lock()

    def stored(number: int, rescored: bool = False) -> pd.DataFrame | None:
        run, total = runs[number], len(runs[number].record.weights)
        names = {(1, False): FIRST_FOLD_FILE, (total, False): SOUNDSCAPES_FILE, (total, True): RESCORED_FILE}
        name = names.get((folds.get(number, total), rescored))
        if (
            name
            and (kept := read_scores(run.folder / name)) is not None
            and labelled.truth.index.isin(kept.index).all()
        ):
            return kept[kept.index.map(row_stem).isin(stems)]
        return None

    def scores(number: int, shifted: bool = False, rescored: bool = False) -> pd.DataFrame:
        if not shifted and (kept := stored(number, rescored)) is not None:
            return kept
        with one_at_a_time:
            count = folds.get(number, len(runs[number].record.weights))
            return soundscape_scores(runs[number], data, labelled.paths, count, shifted, rescored)

    with ThreadPoolExecutor(usable_cores()) as pool:  # only for reading, since Ctrl-C would not stop scoring there
        found = list(pool.map(stored, judged))
    tables = {number: scores(number) if kept is None else kept for number, kept in zip(judged, found, strict=True)}
    rows, classes = common_rows(list(tables.values())), labelled.truth.columns
    evidence = replace(
        from_tables("soundscapes", labelled.truth, tables, row_stem),
        lacks_folds=bool(folds),
        is_continuous=not are_joined_clips(labelled.paths),
        shifted=cache(lambda number: aligned(scores(number, shifted=True), rows, classes)),
        rescored=cache(lambda number: aligned(scores(number, rescored=True), rows, classes)),
    )
    return _usable(evidence)


def _unheard(runs: Sequence[Run], labelled: LabelledSoundscapes) -> tuple[list[int], LabelledSoundscapes]:
    """Some runs' numbers, and the files that none of them trained on. A run that would leave too few is not judged."""
    stems, judged = {path.stem for path in labelled.paths}, list[int]()
    unheard = [stems.difference(_heard_stems(run, labelled.paths)) for run in runs]
    for number in sorted(range(len(runs)), key=lambda number: -len(unheard[number])):
        if len(rest := stems & unheard[number]) >= (min(2, len(stems)) if judged else 1):
            stems, judged = rest, [*judged, number]
    return sorted(judged), labelled.only(stems)


def _heard_stems(run: Run, paths: Sequence[Path]) -> list[str]:
    """With their labels, or because their folder was given as noise."""
    noises = run.record.recipe.noise.folders if run.record.recipe else []
    is_noise = any(paths[0].resolve().is_relative_to(folder.resolve()) for folder in noises)
    return [path.stem for path in paths] if is_noise else run.record.trained_soundscapes
