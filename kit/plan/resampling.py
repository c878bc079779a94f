"""Macro AUC over resampled files. Axes: w windows, c classes, g and h bundles of whole files, b resamples.

A ranking is tallied once, as the wins of each bundle's positives over each bundle's negatives. Any subset or resample
of the bundles is then one matrix product. The resamples are the jackknife's, since the bootstrap's understate the noise
of a class that is heard in one or two files, as most are.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from kit.runtime.audio import Floats

Reals = NDArray[np.float64]

MAX_BUNDLES = 50
CONFIDENCE = 0.95
UNLABELLED = -1


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.4f} ({self.low:.4f} to {self.high:.4f})"


class Judge:
    def __init__(self, truth_wc: NDArray[np.bool_], file_w: NDArray[np.int64]) -> None:
        """`file_w` numbers each window's file, or is UNLABELLED."""
        self.labelled_w = file_w != UNLABELLED
        files, index_w = np.unique(file_w[self.labelled_w], return_inverse=True)
        self.bundles = min(MAX_BUNDLES, len(files))
        self.bundle_w = np.full(len(file_w), UNLABELLED)
        self.bundle_w[self.labelled_w] = np.random.default_rng(0).permutation(len(files))[index_w] % self.bundles
        self.truth_cw = np.ascontiguousarray(truth_wc.T) & self.labelled_w
        self.in_bundle_gw = (self.bundle_w == np.arange(self.bundles)[:, None]).astype(np.float32)
        self.positives_gc = self.in_bundle_gw @ self.truth_cw.T
        self.negatives_gc = self.in_bundle_gw.sum(axis=1, keepdims=True) - self.positives_gc

    def tally(self, scores_wc: Floats) -> Floats:
        """(c, g, h). A tie counts one half."""
        size, scores_cw = self.bundles, np.ascontiguousarray(scores_wc.T)
        wins_cgh = np.zeros((len(scores_cw), size, size), np.float32)
        for scores_w, truth_w, wins_gh in zip(scores_cw, self.truth_cw, wins_cgh, strict=True):
            if not (positives := np.flatnonzero(truth_w)).size:
                continue
            positives = positives[scores_w[positives].argsort()]
            ladder, is_negative_w = scores_w[positives], self.labelled_w ^ truth_w
            negatives, bundles = scores_w[is_negative_w], self.bundle_w[is_negative_w]
            below = ladder.searchsorted(negatives)
            halves = 2 * np.bincount(below * size + bundles, minlength=(len(ladder) + 1) * size)
            if (tied := np.flatnonzero(ladder.take(below, mode="clip") == negatives)).size:
                np.subtract.at(halves, below[tied] * size + bundles[tied], 1)
                np.add.at(halves, ladder.searchsorted(negatives[tied], "right") * size + bundles[tied], 1)
            beaten_ph = halves.reshape(-1, size)[:-1].cumsum(axis=0, dtype=np.float32) / 2
            wins_gh[:] = self.in_bundle_gw[:, positives] @ beaten_ph
        return wins_cgh

    def sample(self, without: range = range(0)) -> Sample:
        return Sample(self, tuple(bundle for bundle in range(self.bundles) if bundle not in without))


@dataclass(frozen=True)
class Sample:
    """Some of the bundles. Along the axis b, the sample itself comes first, and then without each bundle in turn."""

    judge: Judge
    bundles: tuple[int, ...]

    @cached_property
    def _counts_bg(self) -> Floats:
        size = len(self.bundles)
        counts_bg = np.zeros((1 + size, self.judge.bundles), np.float32)
        counts_bg[:, self.bundles] = 1 - np.eye(1 + size, size, -1)
        return counts_bg

    @cached_property
    def _pairs(self) -> tuple[Floats, Floats]:
        """How often each pair of bundles counts (b, g * h), and each class's pairs of windows (b, c)."""
        counts_bg, judge = self._counts_bg, self.judge
        pairs_bc = (counts_bg @ judge.positives_gc) * (counts_bg @ judge.negatives_gc)
        return (counts_bg[:, :, None] * counts_bg[:, None]).reshape(len(counts_bg), -1), pairs_bc

    @property
    def positives_c(self) -> Floats:
        """0 for a class that has no AUC."""
        return self._counts_bg[0] @ self.judge.positives_gc * (self._pairs[1][0] > 0)

    @property
    def own_w(self) -> NDArray[np.bool_]:
        return np.isin(self.judge.bundle_w, self.bundles)

    def class_aucs(self, tally: Floats) -> Reals:
        """(b, c), and NaN where a class lacks positives or negatives."""
        weights, pairs_bc = self._pairs
        return (weights @ tally.reshape(len(tally), -1).T) / np.where(pairs_bc > 0, pairs_bc, np.nan).astype(float)

    def aucs(self, tally: Floats) -> Reals:
        return mean_of_known(self.class_aucs(tally))

    def margin(self, values_b: Reals, level: float) -> float:
        """The `level` quantile of a statistic's error, by Student's t. Few files make it wide, and one endless."""
        deviation = math.sqrt(variance(values_b))
        return float(stdtrit(len(self.bundles) - 1, level)) * deviation if deviation < math.inf else math.inf

    def difference_interval(self, gains_b: Reals) -> Interval:
        gain, margin = float(gains_b[0]), self.margin(gains_b, (1 + CONFIDENCE) / 2)
        return Interval(gain, max(-1.0, gain - margin), min(1.0, gain + margin))

    def score_interval(self, aucs_b: Reals) -> Interval:
        """Even on the logit scale, so that it stays between 0 and 1."""
        auc, margin = float(aucs_b[0]), self.margin(aucs_b, (1 + CONFIDENCE) / 2)
        inside = np.clip(auc, 1e-6, 1 - 1e-6)
        low, high = expit(logit(inside) + np.array([-margin, margin]) / (inside * (1 - inside))).tolist()
        return Interval(auc, min(auc, low), max(auc, high))


def variance(values_b: Reals) -> float:
    """Of a statistic, from its values on a sample and on the resamples."""
    finite = values_b[1:][np.isfinite(values_b[1:])]
    return float((len(values_b) - 2) * finite.var()) if finite.size > 1 else math.inf


def mean_of_known(values: Reals, axis: int = -1) -> Reals:
    """Like `nanmean`, which warns where all are NaN."""
    known = np.isfinite(values).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(known, known, np.nan)
