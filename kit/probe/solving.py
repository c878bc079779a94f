"""From scores to groups. Axes: k submissions, g groups.

A score is 0.5 + Σ sign * contribution, and a group contributes (its AUC - 0.5) * its share of the scored classes.
Only the contributions can be identified, since nobody is told which classes are scored.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from kit.plan.resampling import CONFIDENCE, Interval, Reals
from kit.probe.weighing import variances

USUAL_ABSENT = 0.4
DRAWS = 20_000
TOLERANCE = 1e-7  # of the solver, and of the board's own arithmetic
LEAST_REACH = 0.999  # of a group's direction that the signs must span, for it to count as measured


@dataclass(frozen=True)
class Reading:
    signs: Sequence[int]
    shown: float
    step: float  # the true score lies up to this far above


def contribution_bounds(readings: Sequence[Reading], groups: int) -> Reals | None:
    """(g, 2): the least and the most that the scores allow. None if no contributions give them all."""
    bounds = [_least(readings, sign * unit_g) for unit_g in np.eye(groups) for sign in (1, -1)]
    return None if None in bounds else np.reshape(np.array(bounds, float), (groups, 2)) * [1, -1]


def suspects(readings: Sequence[Reading], groups: int) -> list[int]:
    """Of readings that contradict each other, those without which the rest agree."""
    without = ([*readings[:k], *readings[k + 1 :]] for k in range(len(readings)))
    return [k for k, rest in enumerate(without) if _least(rest, np.zeros(groups)) is not None]


def _least(readings: Sequence[Reading], direction_g: Reals) -> float | None:
    """A contribution is a part above 0 less a part below, and all the parts sum to at most 0.5."""
    signs_kg, low_k, step_k = _as_arrays(readings, len(direction_g))
    both_kg = np.hstack([signs_kg, -signs_kg])
    limits = np.concatenate([low_k + step_k, -low_k, [0.5]]) + TOLERANCE
    solved = linprog([*direction_g, *-direction_g], np.vstack([both_kg, -both_kg, np.ones(both_kg.shape[1])]), limits)
    return solved.fun if solved.success else None


def estimate_contributions(readings: Sequence[Reading], sizes: Sequence[int]) -> tuple[Reals, list[bool]]:
    """Least squares on the middles of the scores' ranges, and whether that decides each group.

    What it leaves open is filled in as if the groups were as alike as the scores allow.
    """
    signs_kg, low_k, step_k = _as_arrays(readings, len(sizes))
    share_g = np.array(sizes) / sum(sizes)
    model_kg, seen_k = signs_kg * share_g / step_k[:, None], (low_k + step_k / 2) / step_k
    common = np.linalg.pinv(model_kg.sum(axis=1, keepdims=True)) @ seen_k
    excess_g = common + np.linalg.pinv(model_kg) @ (seen_k - model_kg.sum(axis=1) * common)
    return excess_g * share_g, ((np.linalg.pinv(signs_kg) @ signs_kg).diagonal() > LEAST_REACH).tolist()


def _as_arrays(readings: Sequence[Reading], groups: int) -> tuple[Reals, Reals, Reals]:
    signs_kg = np.array([reading.signs for reading in readings], float).reshape(-1, groups)
    return signs_kg, np.array([r.shown - 0.5 for r in readings]), np.array([r.step for r in readings])


def share_scale(size: int, classes: int, absent: float) -> Interval:
    """All the scored classes over a group's, when each class is absent with this chance and the group is not."""
    rng = np.random.default_rng(0)
    own, others = rng.binomial(size, 1 - absent, DRAWS), rng.binomial(classes - size, 1 - absent, DRAWS)
    scales = 1 + others[own > 0] / own[own > 0]
    low, high = np.quantile(scales, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return Interval(classes / size, min(low, classes / size), max(high, classes / size))


def scaled(contribution: Interval, scale: Interval, base: float, limits: tuple[float, float]) -> Interval:
    """`base` plus their product, from the hard bounds of the one and the interval of the other."""
    corners = np.outer([contribution.low, contribution.high], [scale.low, scale.high])
    return Interval(
        *np.clip(base + np.array([contribution.value * scale.value, corners.min(), corners.max()]), *limits).tolist()
    )


def rounding_errors(signs: Sequence[Sequence[int]], sizes: Sequence[int], step: float) -> Reals:
    """The standard error that cut-off digits will put on each group's AUC."""
    return step * np.sqrt(variances(np.array(signs, float)) / 12) * sum(sizes) / np.array(sizes)
