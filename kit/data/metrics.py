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


def scorable_classes(truth: pd.DataFrame) -> pd.Index[str]:
    """Those that have both a positive and a negative row."""
    return truth.columns[truth.any() & ~truth.all()]


def class_aucs(truth: pd.DataFrame, scores: pd.DataFrame) -> pd.Series[float]:
    """The ROC AUC of each class that has one."""
    classes, aucs = scorable_classes(truth), []
    rows = pd.Series(range(len(scores)), scores.index).loc[truth.index].to_numpy()
    for name in classes:
        scores_w, truth_w = scores[name].to_numpy()[rows], truth[name].to_numpy(bool)
        negatives, positives = np.sort(scores_w[~truth_w]), scores_w[truth_w]
        # Mann and Whitney's U, in which a tie counts one half.
        wins = (negatives.searchsorted(positives, "left").sum() + negatives.searchsorted(positives, "right").sum()) / 2
        aucs.append(wins / negatives.size / positives.size)
    return pd.Series(aucs, classes, float)


def macro_auc(truth: pd.DataFrame, scores: pd.DataFrame) -> float | None:
    """None if no class has an AUC."""
    aucs = class_aucs(truth, scores)
    return None if aucs.empty else float(aucs.mean())


def padded_cmap(truth: pd.DataFrame, scores: pd.DataFrame) -> float | None:
    """The mean average precision over all classes, after five rows of ones are added to both tables."""
    from sklearn.metrics import average_precision_score

    tables = (truth, scores.loc[truth.index, truth.columns])
    truth_cw, scores_cw = (np.pad(each, ((0, PADDING_ROWS), (0, 0)), constant_values=1).T for each in tables)
    return float(np.mean(list(map(average_precision_score, truth_cw, scores_cw, strict=True)))) if len(truth) else None


def read_truth(path: Path) -> pd.DataFrame:
    truth = read_numbers(path, "row_id", ignored=["Usage"])
    if not ((truth == 0) | (truth == 1)).all(axis=None):
        raise InputError(f"{path}: a solution holds only 0 and 1. Give the predictions first, then the solution.")
    return truth.astype(np.int8)


def read_solution(path: Path) -> pd.DataFrame:
    if scorable_classes(truth := read_truth(path)).empty:
        raise InputError(f"{path}: no class has both a positive and a negative row, so there is no AUC. Add labels.")
    return truth


def read_predictions(path: Path, truth: pd.DataFrame) -> pd.DataFrame:
    return _with_rows_of(truth, read_numbers(path, "row_id", list(truth.columns)), path)


def _with_rows_of(truth: pd.DataFrame, submission: pd.DataFrame, path: Path | str) -> pd.DataFrame:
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
        return self._score_all(truth, self.read_submission(submission_path, truth), solution_path)

    def score_table(self, table: pd.DataFrame, solution_path: Path) -> float:
        """With `row_id` as its index, or as a column."""
        truth, table = self.read_solution(solution_path), table.set_index("row_id") if "row_id" in table else table
        table = table.rename(columns=str)
        for labels in (labels for labels in table.axes if labels.has_duplicates):
            raise InputError(f"The scores: {labels[labels.duplicated()][0]} is there twice. Remove one.")
        table = table.reindex(columns=truth.columns)
        if "birds" not in table:
            table = table.apply(pd.to_numeric, errors="coerce").astype(float).replace([np.inf, -np.inf], np.nan)
        for name in table.columns[table.isna().any()]:
            raise InputError(f"The scores: the column {name} is missing, or has a cell that is no score. Fill it.")
        return self._score_all(truth, _with_rows_of(truth, table, "The scores"), solution_path)

    def _score_all(self, truth: pd.DataFrame, submission: pd.DataFrame, solution_path: Path) -> float:
        if (score := self.score(truth, submission)) is None:
            raise InputError(f"{solution_path}: has no rows. Add the labels.")
        return score


METRICS = {
    "macro-auc": Metric(read_solution, read_predictions, macro_auc),
    "padded-cmap": Metric(read_truth, read_predictions, padded_cmap),
    "row-f1": Metric(read_birds, lambda path, truth: _with_rows_of(truth, read_birds(path), path), row_f1),
}
