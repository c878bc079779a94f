"""The metric of 2021, and the thresholds that suit it. Axes: w windows, c classes, k likeliest classes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kit.data.tables import keyed, read_table
from kit.runtime.audio import Floats
from kit.runtime.birds import decide
from kit.runtime.errors import InputError

Truth = NDArray[np.bool_]

TERNARY_ROUNDS = 30
GRID_POINTS = 100
SEARCHED_CLASSES = 20  # of each window; a threshold that accepts more is not the best


def read_birds(path: Path) -> pd.DataFrame:
    table = read_table(path, ["row_id", "birds"])
    for line in table.index[table["birds"] == ""][:1]:
        raise InputError(f"{path}, line {line}: names no bird. Write nocall there.")
    return keyed(table, "row_id", path)[["birds"]]


def row_f1(truth: pd.DataFrame, named: pd.DataFrame) -> float | None:
    """The mean over the rows of two tables of `birds`, in which `nocall` is a label like any other."""
    pairs = zip(truth["birds"].str.split().map(set), named.loc[truth.index, "birds"].str.split().map(set), strict=True)
    scores = [2 * len(true & said) / (len(true) + len(said)) for true, said in pairs]
    return float(np.mean(scores)) if scores else None


class Thresholder:
    """The same metric, for scores that thresholds turn into birds."""

    def __init__(self, truth_wc: Truth, scores_wc: Floats) -> None:
        count = min(SEARCHED_CLASSES, scores_wc.shape[1])
        top_wk = np.argpartition(-scores_wc, count - 1, axis=1)[:, :count]
        self.scores_wk, self.truth_wk = (
            np.take_along_axis(scores_wc, top_wk, 1),
            np.take_along_axis(truth_wc, top_wk, 1),
        )
        self.birds_w = truth_wc.sum(axis=1)

    def f1_w(self, threshold: float, nocall_below: float = 0) -> NDArray[np.float64]:
        accepted_wk, nocall_w = decide(self.scores_wk, threshold, nocall_below)
        right_w = (accepted_wk & self.truth_wk).sum(axis=1) + (nocall_w & (self.birds_w == 0))
        return 2 * right_w / (self.birds_w.clip(min=1) + accepted_wk.sum(axis=1) + nocall_w)

    def tune(self, inject: bool = True, rows: Truth | slice = slice(None)) -> tuple[float, float]:
        """The threshold, and then, with that fixed, the sum below which `nocall` is added."""
        # A threshold can lie anywhere among the best scores, however small they all are.
        tops = np.quantile(self.scores_wk.max(axis=1), np.linspace(0, 1, GRID_POINTS))
        threshold = maximise(lambda t: float(self.f1_w(t)[rows].mean()), tops)

        def injected(nocall_below: float) -> float:
            return float(self.f1_w(threshold, nocall_below)[rows].mean())

        return threshold, max(0.0, maximise(injected, tops), key=injected) if inject else 0.0


def ternary_search(score: Callable[[float], float]) -> float:
    """Between 0 and 1. Ties move towards 0."""
    low, high = 0.0, 1.0
    for _ in range(TERNARY_ROUNDS):
        first, second = (2 * low + high) / 3, (low + 2 * high) / 3
        low, high = (first, high) if score(first) < score(second) else (low, second)
    return (low + high) / 2


def maximise(score: Callable[[float], float], more_points: NDArray[np.floating]) -> float:
    """The ternary search's answer, unless a grid finds a better one, as it can for a function of steps."""
    points = [ternary_search(score), *np.linspace(0, 1, GRID_POINTS + 1).tolist(), *more_points.tolist()]
    return max((float(f"{point:.6g}") for point in points), key=score)
