"""Training a grid's cases over several seeds, and telling which differences are beyond the seeds' noise.

Axes: k cases, s seeds.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import timm
from numpy.typing import NDArray
from scipy.stats import studentized_range

from kit.data.folder import DataFolder
from kit.data.folds import NEVER_HELD_OUT
from kit.data.recording import Recording
from kit.data.soundscapes import LabelledSoundscapes
from kit.data.tables import read_numbers
from kit.plan.grid import Grid, Metric
from kit.runtime.errors import InputError, KitError
from kit.runtime.post import smooth
from kit.runtime.rows import row_stem
from kit.train.material import gather_material, require_sources
from kit.train.pipeline import train_on
from kit.train.run import FOLDS_FILE, OUT_OF_FOLD_FILE, RUN_FILE, SOUNDSCAPES_FILE, Run, open_run, trained_soundscapes
from kit.train.validation import held_out_metrics, soundscape_auc

log = logging.getLogger(__name__)

CONFIDENCE = 0.95


@dataclass(frozen=True)
class CaseResult:
    name: str
    scores: list[float]
    mean: float
    spread: float | None  # the standard deviation over seeds
    below_best: float
    within_noise: bool
    runs: list[Path]


@dataclass(frozen=True)
class Comparison:
    metric: Metric
    noise: float | None  # the least difference of two means that counts; unknown with one seed
    cases: list[CaseResult]


def least_difference(scores_ks: NDArray[np.float64]) -> float | None:
    """Tukey's, which allows for comparing many pairs. What a seed adds to every case alike is no noise between them."""
    cases, seeds = scores_ks.shape
    if not (freedom := (cases - 1) * (seeds - 1)):
        return None
    residuals_ks = scores_ks - scores_ks.mean(0) - scores_ks.mean(1, keepdims=True) + scores_ks.mean()
    return float(studentized_range.ppf(CONFIDENCE, cases, freedom) * np.sqrt((residuals_ks**2).sum() / freedom / seeds))


def run_grid(grid: Grid, data: DataFolder, out: Path) -> Comparison:
    """Seed by seed, so that a grid which is stopped early can be read with fewer seeds."""
    metric = _choose_metric(grid, data, labelled := data.labelled_soundscapes)
    _require_trainable(grid, data)
    runs, recordings = _train_all(grid, data, out)
    cases = [(case, [runs[recipe.model_dump_json()] for recipe in case.recipes]) for case in grid.cases]
    if metric == "soundscape_auc":
        if not (labelled := labelled and labelled.without(trained_soundscapes(runs.values()))):
            raise InputError(
                f"{data.root}: between them, the cases train on all its labelled soundscapes. Give them one "
                "labelled.split, and a labelled.held_out above 0."
            )
        scores_ks = np.array(
            [[_on_soundscapes(run, case.smoothing, labelled) for run in own] for case, own in cases], float
        )
    else:
        scores = _out_of_fold(list(runs.values()), recordings, metric)
        scores_ks = np.array([[scores[run.folder] for run in own] for _, own in cases], float)
    if np.isnan(scores_ks).any():
        raise KitError(
            f"{data.root}: no class can be given a {metric}. Add labelled audio that all the cases validate on."
        )
    noise, best, results = least_difference(scores_ks), scores_ks.mean(1).max(), []
    for (case, own), scores_s in zip(cases, scores_ks, strict=True):
        mean, spread = float(scores_s.mean()), float(scores_s.std(ddof=1)) if len(scores_s) > 1 else None
        gap, folders = float(best - mean), [run.folder for run in own]
        results.append(
            CaseResult(case.name, scores_s.tolist(), mean, spread, gap, noise is None or gap <= noise, folders)
        )
    return Comparison(metric, noise, results)


def _choose_metric(grid: Grid, data: DataFolder, labelled: LabelledSoundscapes | None) -> Metric:
    has_labels, smooths = labelled is not None, any(case.smoothing for case in grid.cases)
    metric = grid.metric or ("soundscape_auc" if has_labels or smooths else "out_of_fold_auc")
    if metric == "soundscape_auc" and not has_labels:
        labels = data.root / data.competition.layout.soundscape_labels
        raise InputError(f"{labels}: no such labels, and this grid is judged on labelled soundscapes. Add some.")
    if metric != "soundscape_auc" and smooths:
        raise InputError(f"plan.smoothing does not change {metric}. Set the grid's metric to soundscape_auc.")
    if metric != "soundscape_auc" and any(case.recipes[0].train.folds == 1 for case in grid.cases):
        raise InputError(f"{data.root}: the grid is judged by {metric}, which takes folds. Add --set train.folds=5.")
    return metric


def _require_trainable(grid: Grid, data: DataFolder) -> None:
    """A mistyped name should not end the grid in its tenth hour."""
    recipes = [case.recipes[0] for case in grid.cases]
    for case, recipe in zip(grid.cases, recipes, strict=True):
        require_sources(recipe, data)
        if not (":" in (name := recipe.model.backbone) or timm.is_model(name)):
            raise InputError(f"Case {case.name}: timm has no model {name}. Check it against timm.list_models().")
    if len({recipe.noise.chance for recipe in recipes}) > 1 and not any(recipe.noise.folders for recipe in recipes):
        log.warning("The cases differ in noise.chance, which does nothing without --set noise.folders=DIR")


def _train_all(grid: Grid, data: DataFolder, out: Path) -> tuple[dict[str, Run], list[Recording]]:
    """Each recipe's run, and one run's recordings. A run is named after all that decides it, so none is stale."""
    runs = {}
    order = [(case.name, case.recipes[seed]) for seed in range(len(grid.cases[0].recipes)) for case in grid.cases]
    distinct = {recipe.model_dump_json(): (name, recipe) for name, recipe in order}
    for number, (key, (name, recipe)) in enumerate(distinct.items(), 1):
        log.info("Run %d of %d: %s, seed %d", number, len(distinct), name, recipe.train.seed)
        try:
            material = gather_material(recipe, data)
            folder = out / f"{material.inputs[:10]}-seed{recipe.train.seed}"
            runs[key] = open_run(folder) if (folder / RUN_FILE).is_file() else train_on(material, folder)
        except KitError as error:
            error.args = (f"Case {name}: {error}\nMend or remove the case, and repeat. Finished runs are kept.",)
            raise
    return runs, material.recordings


def _on_soundscapes(run: Run, smoothing: float, labelled: LabelledSoundscapes) -> float | None:
    path = run.folder / SOUNDSCAPES_FILE
    if not path.is_file():
        raise InputError(f"{run.folder}: was trained before there were labelled soundscapes. Delete it, and repeat.")
    table = read_numbers(path, "row_id", run.record.classes)
    smoothed = np.concatenate([smooth(file.to_numpy(), smoothing) for _, file in table.groupby(row_stem, sort=False)])
    return soundscape_auc(pd.DataFrame(smoothed, table.index, table.columns), labelled)


def _out_of_fold(runs: Sequence[Run], recordings: Sequence[Recording], metric: Metric) -> dict[Path, float | None]:
    """On the recordings that every run held out, since cases can add recordings and leave some out."""
    folds = (run.table(FOLDS_FILE)["fold"] for run in runs)
    common = set.intersection(*(set(fold.index[fold != NEVER_HELD_OUT]) for fold in folds))
    judged = [recording for recording in recordings if recording.filename in common]
    return {run.folder: held_out_metrics(run.table(OUT_OF_FOLD_FILE), judged).get(metric) for run in runs}
