"""Finding the best evidence that a data folder has for some runs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from threading import Lock

from kit.data.folder import DataFolder
from kit.data.seams import are_joined_clips
from kit.plan.evidence import WORDS, Evidence, EvidenceKind, aligned, common_rows, from_tables
from kit.plan.held_out import HeldOut
from kit.plan.predictions import read_scores, soundscape_scores
from kit.runtime.audio import Floats
from kit.runtime.ensemble import usable_cores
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
    return required_evidence(runs, data, kind) if kind else _best_evidence(runs, data)


def required_evidence(runs: Sequence[Run], data: DataFolder, kind: EvidenceKind, first_folds: bool = False) -> Evidence:
    if kind == "soundscapes":
        evidence = _from_soundscapes(runs, data, first_folds)
    else:
        evidence = HeldOut(runs, data).mixed() if kind == "mixed" else HeldOut(runs, data).out_of_fold()
    if not (evidence := _usable(evidence)):
        raise InputError(f"{data.root}: has no {WORDS[kind]} to judge these runs on. That takes {NEEDS[kind]}.")
    return evidence


def _best_evidence(runs: Sequence[Run], data: DataFolder) -> Evidence | None:
    """One labelled file cannot show its own noise, so it comes last."""
    if (labelled := _usable(_from_soundscapes(runs, data))) and labelled.judge.bundles > 1:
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


def _from_soundscapes(runs: Sequence[Run], data: DataFolder, first_folds: bool = False) -> Evidence | None:
    if not (labelled := data.labelled_soundscapes()):
        return None
    if not (judged := {n: run for n, run in enumerate(runs) if not _mixed_in(run, labelled.paths[0].resolve())}):
        return None
    stems, tables = {path.stem for path in labelled.paths}, {}
    names = {True: FIRST_FOLD_FILE, False: SOUNDSCAPES_FILE}
    paths = [run.folder / names[first_folds and len(run.record.weights) > 1] for run in judged.values()]
    with ThreadPoolExecutor(usable_cores()) as pool:
        for number, kept in zip(judged, pool.map(read_scores, paths), strict=True):
            if kept is not None and labelled.truth.index.isin(kept.index).all():
                tables[number] = kept[kept.index.map(row_stem).isin(stems)]
            else:
                tables[number] = soundscape_scores(runs[number], data, labelled.paths, first_folds)
    rows, one_at_a_time = common_rows(list(tables.values())), Lock()

    @cache
    def shifted(number: int) -> Floats:
        with one_at_a_time:
            table = soundscape_scores(runs[number], data, labelled.paths, first_folds, shifted=True)
        return aligned(table, rows, labelled.truth.columns)

    @cache
    def rescored(number: int) -> Floats:
        table = None if first_folds else read_scores(runs[number].folder / RESCORED_FILE)
        if table is None or not rows.isin(table.index).all():
            with one_at_a_time:
                table = soundscape_scores(runs[number], data, labelled.paths, first_folds, rescored=True)
        return aligned(table, rows, labelled.truth.columns)

    evidence, is_continuous = (
        from_tables("soundscapes", labelled.truth, tables, row_stem),
        not are_joined_clips(labelled.paths),
    )
    return replace(evidence, first_folds=first_folds, is_continuous=is_continuous, shifted=shifted, rescored=rescored)


def _mixed_in(run: Run, soundscape: Path) -> bool:
    """Training hears a labelled soundscape's calls only if it was given as noise."""
    return any(soundscape.is_relative_to(folder.resolve()) for folder in run.record.recipe.noise.folders)
