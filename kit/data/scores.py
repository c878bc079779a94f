"""Tables of scores that the kit wrote, which need none of the care that users' tables get."""

from pathlib import Path

import numpy as np
import pandas as pd

from kit.runtime.errors import InputError
from kit.runtime.files import reachable


def read_scores(path: Path) -> pd.DataFrame | None:
    """A table that the kit wrote; None if it is not there."""
    if not reachable(path).is_file():
        return None
    try:
        table = pd.read_csv(path, index_col=0, converters={0: str}, na_filter=False).astype(np.float32)
    except ValueError as error:
        raise InputError(f"{path}: changed since training ({error}). Copy the run again.") from error
    if table.index.has_duplicates or not np.isfinite(table.to_numpy()).all():
        raise InputError(f"{path}: has a repeated row, or a cell that is no number. Copy the run again.")
    return table
