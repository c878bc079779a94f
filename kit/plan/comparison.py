"""Training a grid's cases over several seeds, and telling which differences are beyond the seeds' noise.

Axes: k cases, s seeds.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import studentized_range

from kit.data.folder import DataFolder
from kit.data.tables import read_numbers
from kit.plan.grid import Grid, Metric
from kit.runtime.blend import smooth
from kit.runtime.errors import InputError, KitError
from kit.runtime.rows import row_stem
from kit.train.material import gather_material, require_sources
from kit.train.pipeline import train_on
from kit.train.recipe import Recipe
from kit.train.run import RUN_FILE, SOUNDSCAPES_FILE, Run, open_run
from kit.train.validation import soundscape_auc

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
    metric = _choose_metric(grid, data)
    recipes = [recipe for same_seed in zip(*(case.recipes for case in grid.cases), strict=True) for recipe in same_seed]
    distinct, runs = {recipe.model_dump_json(): recipe for recipe in recipes}, {}
    for case in grid.cases:  # a missing folder or table should not end the grid in its tenth hour
        require_sources(case.recipes[0], data)
    for number, (key, recipe) in enumerate(distinct.items(), 1):
        log.info("Run %d of %d", number, len(distinct))
        runs[key] = _trained(recipe, data, out)
    runs_ks = [[runs[recipe.model_dump_json()] for recipe in case.recipes] for case in grid.cases]
    cases = list(zip(grid.cases, runs_ks, strict=True))
    scores_ks = np.array([[_score(run, metric, case.smoothing, data) for run in own] for case, own in cases])
    noise, best, results = least_difference(scores_ks), scores_ks.mean(1).max(), []
    for (case, own), scores_s in zip(cases, scores_ks, strict=True):
        mean, spread = float(scores_s.mean()), float(scores_s.std(ddof=1)) if len(scores_s) > 1 else None
        gap, folders = float(best - mean), [run.folder for run in own]
        results.append(
            CaseResult(case.name, scores_s.tolist(), mean, spread, gap, noise is None or gap <= noise, folders)
        )
    return Comparison(metric, noise, results)


def _choose_metric(grid: Grid, data: DataFolder) -> Metric:
    has_labels, smooths = data.labelled_soundscapes() is not None, any(case.smoothing for case in grid.cases)
    metric = grid.metric or ("soundscape_auc" if has_labels or smooths else "out_of_fold_auc")
    if metric == "soundscape_auc" and not has_labels:
        labels = data.root / data.competition.layout.soundscape_labels
        raise InputError(f"{labels}: no such labels, and this grid is judged on labelled soundscapes. Add some.")
    if metric != "soundscape_auc" and smooths:
        raise InputError(f"plan.smoothing does not change {metric}. Set the grid's metric to soundscape_auc.")
    if metric != "soundscape_auc" and any(case.recipes[0].train.folds == 1 for case in grid.cases):
        raise InputError(f"{data.root}: the grid is judged by {metric}, which takes folds. Add --set train.folds=5.")
    return metric


def _trained(recipe: Recipe, data: DataFolder, out: Path) -> Run:
    """A run is named after all that decides it, so it is reused only while nothing has changed."""
    material = gather_material(recipe, data)
    folder = out / f"{material.inputs[:10]}-seed{recipe.train.seed}"
    return open_run(folder) if (folder / RUN_FILE).is_file() else train_on(material, folder)


def _score(run: Run, metric: Metric, smoothing: float, data: DataFolder) -> float:
    score = getattr(run.record.metrics, metric)
    if metric == "soundscape_auc" and score is not None and (labelled := data.labelled_soundscapes()):
        table = read_numbers(run.folder / SOUNDSCAPES_FILE, "row_id", run.record.classes)
        files = (file for _, file in table.groupby(row_stem, sort=False))
        smoothed = np.concatenate([smooth(file.to_numpy(), smoothing) for file in files])
        score = soundscape_auc(pd.DataFrame(smoothed, table.index, table.columns), labelled)
    if score is None:
        raise KitError(f"{run.folder}: has no {metric}. Check the labels; if they are new, delete this run and repeat.")
    return score
