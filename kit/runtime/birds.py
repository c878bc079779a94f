"""The submission format of 2021, in which a row names its birds. Axes: w windows, c classes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kit.runtime.audio import Floats
from kit.runtime.rows import expected_rows, row_stem

NOCALL = "nocall"


def undated(stem: str) -> str:
    """A file's name as its rows have it: an id and a site, without the date."""
    return re.sub(r"^([^_]+_[A-Za-z][^_]*|.+_[A-Z]{3})_\d{8}$", r"\1", stem)


def decide(scores_wc: Floats, threshold: float, nocall_below: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The birds (w, c), and where `nocall` is said: alone, or as a hedge beside birds whose scores sum to little."""
    accepted_wc = scores_wc > threshold
    return accepted_wc, ~accepted_wc.any(axis=1) | ((scores_wc * accepted_wc).sum(axis=1) < nocall_below)


def name_birds(table: pd.DataFrame, threshold: float, nocall_below: float) -> pd.DataFrame:
    names = np.array([*table.columns, NOCALL])
    birds = [" ".join(names[row]) for row in np.column_stack(decide(table.to_numpy(), threshold, nocall_below))]
    rows = [undated(stem := row_stem(row)) + row[len(stem) :] for row in table.index]
    return pd.DataFrame({"birds": birds}, pd.Index(rows, name="row_id"))


def fill_birds(named: pd.DataFrame, windows: Mapping[Path, int], sample_rows: Sequence[str]) -> pd.DataFrame:
    rows = expected_rows({path.with_stem(undated(path.stem)): count for path, count in windows.items()}, sample_rows)
    return named[~named.index.duplicated()].reindex(rows, fill_value=NOCALL)
