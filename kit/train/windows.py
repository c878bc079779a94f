"""Soundscape windows to train on, with their labels or a teacher's. Axes: w windows, c classes."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from kit.data.folder import DataFolder
from kit.data.recording import Recording
from kit.data.soft_labels import Halves, SoftLabels
from kit.data.soundscapes import LabelledSoundscapes
from kit.runtime.audio import Floats, UnreadableAudio, count_samples, count_windows
from kit.runtime.errors import InputError
from kit.runtime.priors import site_and_hour
from kit.runtime.rows import row_ids
from kit.train.recipe import Recipe
from kit.train.settings import PseudoSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Windows:
    """Each of a file's windows is listed in turn, and the files one after another."""

    chance: float  # that a sample gets one
    alone: float  # that it then has no recording
    files: Sequence[Recording]
    targets: Sequence[Halves]  # (w, c) of each file, with NaN for what is not known
    firsts: NDArray[np.int64]  # of each file
    cumulative_w: NDArray[np.float64]  # the weights

    def draw(self, rng: np.random.Generator) -> tuple[int, int]:
        """A file's number, and a window of it."""
        chosen = self.cumulative_w.searchsorted(rng.random() * self.cumulative_w[-1], "right")
        return (file := int(self.firsts.searchsorted(chosen, "right")) - 1), int(chosen - self.firsts[file])


def _listed(
    chance: float, alone: float, files: Sequence[Recording], targets: Sequence[Halves], weights: Sequence[Floats]
) -> Windows:
    firsts = np.cumsum([0, *map(len, targets[:-1])])
    return Windows(chance, alone, files, targets, firsts, np.concatenate(weights).cumsum(dtype=float))


def _as_recording(path: Path, data: DataFolder) -> Recording:
    return Recording(data.name_of(path), path, "", (), "", count_samples(path))


def labelled_windows(trained: LabelledSoundscapes, recipe: Recipe, data: DataFolder) -> Windows:
    """A window counts as its rarest class does under `data.class_balance`. Empty windows are a class too."""
    files = [_as_recording(path, data) for path in trained.paths]
    rows = [row_ids(file.path, count_windows(file.samples)) for file in files]
    heard = trained.truth.assign(**{"": trained.truth.sum(axis="columns") == 0}).astype(float)
    weight_w = (heard * heard.sum().clip(lower=1) ** -recipe.data.class_balance).max(axis="columns")
    targets = [trained.truth.reindex(own).to_numpy(np.float16) for own in rows]
    weights = [weight_w.reindex(own, fill_value=0).to_numpy(np.float32) for own in rows]
    return _listed(recipe.labelled.chance, recipe.labelled.alone, files, targets, weights)


def pseudo_windows(labels: SoftLabels, recipe: Recipe, data: DataFolder) -> Windows:
    """Only the data's unlabelled soundscapes are looked up, whatever else the labels hold."""
    settings, files, targets, weights = recipe.pseudo, [], [], []
    for path in data.unlabelled_soundscapes:
        with suppress(UnreadableAudio):
            if (logits_wc := labels.logits.get(data.name_of(path))) is not None:
                files.append(_as_recording(path, data))
                if len(logits_wc) > count_windows(files[-1].samples):
                    raise InputError(f"{path}: is shorter than its labels in {settings.labels}. Pseudo-label again.")
                scores_wc = expit(logits_wc.astype(np.float32))
                sharpened_wc, top_w = sharpen(scores_wc, settings), np.nan_to_num(scores_wc, nan=-1).max(axis=1)
                confidence = np.nan_to_num(sharpened_wc).max(axis=0).sum() if settings.sampling == "confidence" else 1
                weights.append(confidence * (top_w >= settings.least_top).astype(np.float32))
                targets.append(understate(sharpened_wc, recipe.train.positive_odds).astype(np.float16))
    if not files:
        raise InputError(f"{settings.labels}: labels no unlabelled soundscape of {data.root}. Pseudo-label this data.")
    if settings.sampling == "site":
        counts = Counter(sites := [site_and_hour(file.path.stem)[0] for file in files])
        weights = [weight_w * counts[site] ** -0.5 for weight_w, site in zip(weights, sites, strict=True)]
    if not (kept := sum(map(np.count_nonzero, weights))):
        raise InputError(f"{settings.labels}: no window is left to train on. Lower pseudo.least_top and least_score.")
    log.info("Pseudo-labels: %d of %d windows in %d soundscapes", kept, sum(map(len, weights)), len(files))
    return _listed(settings.chance, settings.alone, files, targets, weights)


def sharpen(scores_wc: Floats, settings: PseudoSettings) -> Floats:
    scores_wc = ((scores_wc * (scores_wc >= settings.least_score)) ** settings.power).astype(np.float32)
    if settings.most_sum:
        return scores_wc / (np.nansum(scores_wc, axis=1, keepdims=True) / settings.most_sum).clip(min=1)
    return scores_wc


def understate(scores_wc: Floats, odds: float) -> Floats:
    """The targets at which a loss that favours positives by `odds` learns these very scores.

    Without it, each round would multiply the odds of every faint guess again.
    """
    return np.divide(scores_wc, scores_wc + odds * (1 - scores_wc))
