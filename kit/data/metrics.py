"""The competitions' metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kit.data.row_f1 import read_birds, row_f1
from kit.data.tables import read_numbers
from kit.runtime.errors import InputError

SOLUTION_FILE = "solution.csv"
PADDING_ROWS = 5


def class_aucs(truth: pd.DataFrame, scores: pd.DataFrame) -> "pd.Series[float]":
    """The ROC AUC of each class that has both a positive and a negative row."""
    positives = truth.sum()
    classes = truth.columns[(positives > 0) & (positives < len(truth))]
    # Mann and Whitney's U, where tied scores share a rank and so count one half.
    positives, ranks = positives[classes], scores.loc[truth.index, classes].rank()
    wins = (ranks * truth[classes]).sum() - positives * (positives + 1) / 2
    return wins / (positives * (len(truth) - positives))


def macro_auc(truth: pd.DataFrame, scores: pd.DataFrame) -> float | None:
    """None if no class has an AUC."""
    aucs = class_aucs(truth, scores)
    return None if aucs.empty else float(aucs.mean())


def padded_cmap(truth: pd.DataFrame, scores: pd.DataFrame) -> float | None:
    """The mean average precision over all classes, after five rows of ones are added to both tables."""
    from sklearn.metrics import average_precision_score

    tables = (truth, scores.loc[truth.index, truth.columns])
    truth_cw, scores_cw = (np.pad(each, ((0, PADDING_ROWS), (0, 0)), constant_values=1).T for each in tables)
    return float(np.mean(list(map(average_precision_score, truth_cw, scores_cw)))) if len(truth) else None


def read_truth(path: Path) -> pd.DataFrame:
    truth = read_numbers(path, "row_id", ignored=["Usage"])
    if not np.isin(truth, (0, 1)).all():
        raise InputError(f"{path}: a solution holds only 0 and 1. Give the predictions first, then the solution.")
    return truth


def read_solution(path: Path) -> pd.DataFrame:
    if macro_auc(truth := read_truth(path), truth) is None:
        raise InputError(f"{path}: no class has both a positive and a negative row, so there is no AUC. Add labels.")
    return truth


def read_predictions(path: Path, truth: pd.DataFrame) -> pd.DataFrame:
    return _with_rows_of(truth, read_numbers(path, "row_id", list(truth.columns)), path)


def _with_rows_of(truth: pd.DataFrame, submission: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Refused as Kaggle would refuse it, unless it has exactly the solution's rows."""
    if (missing := truth.index.difference(submission.index)).size:
        raise InputError(f"{path}: lacks {missing.size} of the solution's rows, such as {missing[0]}. Score all files.")
    if (extra := submission.index.difference(truth.index)).size:
        raise InputError(f"{path}: the solution lacks {extra.size} of its rows, such as {extra[0]}. Remove them.")
    return submission


@dataclass(frozen=True)
class Metric:
    read_solution: Callable[[Path], pd.DataFrame]
    read_submission: Callable[[Path, pd.DataFrame], pd.DataFrame]
    score: Callable[[pd.DataFrame, pd.DataFrame], float | None]  # of some of the solution's rows

    def score_csv(self, submission_path: Path, solution_path: Path) -> float:
        truth = self.read_solution(solution_path)
        if (score := self.score(truth, self.read_submission(submission_path, truth))) is None:
            raise InputError(f"{solution_path}: has no rows. Add the labels.")
        return score


METRICS = {
    "macro-auc": Metric(read_solution, read_predictions, macro_auc),
    "padded-cmap": Metric(read_truth, read_predictions, padded_cmap),
    "row-f1": Metric(read_birds, lambda path, truth: _with_rows_of(truth, read_birds(path), path), row_f1),
}
