"""Runs' predictions on labelled audio that they did not train on. Axes: w windows, c classes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kit.plan.resampling import UNLABELLED, Judge
from kit.runtime.audio import Floats

EvidenceKind = Literal["soundscapes", "out-of-fold", "mixed"]

WORDS = {
    "soundscapes": "labelled soundscapes",
    "out-of-fold": "out-of-fold recordings",
    "mixed": "soundscapes mixed from held-out recordings",
}


@dataclass(frozen=True)
class Evidence:
    kind: EvidenceKind
    classes: Sequence[str]
    stems: Sequence[str]
    windows: Sequence[int]  # of each file
    truth_wc: NDArray[np.bool_]
    labelled_w: NDArray[np.bool_]
    scores: Mapping[int, Floats]  # by the run's number, for those that it can judge
    lacks_folds: bool = False  # whether the scores leave out some of the runs' folds
    is_continuous: bool = False  # whether a file's windows follow each other as the test's do
    shifted: Callable[[int], Floats] | None = None  # a run's pass half a window later
    rescored: Callable[[int], Floats] | None = None  # a run's scores after its trees

    @cached_property
    def file_w(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.stems)), self.windows)

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.truth_wc, np.where(self.labelled_w, self.file_w, UNLABELLED))

    @property
    def scored_classes(self) -> int:
        return int(np.count_nonzero(self.judge.sample().positives_c)) if self.labelled_w.any() else 0

    def __str__(self) -> str:
        windows = "" if self.kind == "out-of-fold" else f"{self.labelled_w.sum():,} windows, "
        return f"{len(self.stems):,} {WORDS[self.kind]} ({windows}{self.scored_classes} classes)"


def from_tables(
    kind: EvidenceKind, truth: pd.DataFrame, tables: Mapping[int, pd.DataFrame], file_of: Callable[[str], str]
) -> Evidence:
    """On the rows that every table has, in the first one's order, in which a file's rows are together."""
    rows = common_rows(list(tables.values()))
    is_known_c = np.any([truth.columns.isin(table.columns) for table in tables.values()], axis=0)
    windows = pd.Series(rows.map(file_of)).value_counts(sort=False)
    return Evidence(
        kind,
        list(truth.columns),
        list(windows.index),
        windows.tolist(),
        truth.reindex(rows, fill_value=0).to_numpy(bool) & is_known_c,
        rows.isin(truth.index),
        {number: aligned(table, rows, truth.columns) for number, table in tables.items()},
    )


def common_rows(tables: Sequence[pd.DataFrame]) -> pd.Index[str]:
    rows = tables[0].index
    for table in tables[1:]:
        rows = rows if rows.equals(table.index) else rows[rows.isin(table.index)]
    return rows


def aligned(table: pd.DataFrame, rows: pd.Index[str], classes: pd.Index[str]) -> Floats:
    return np.ascontiguousarray(table.reindex(index=rows, columns=classes, fill_value=0), np.float32)
