"""Cross-validation folds: stratified by species, and grouped by author and by duplicates."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kit.data.duplicates import equal_pairs
from kit.data.recording import Recording
from kit.runtime.errors import InputError

NEVER_HELD_OUT = -1
ANONYMOUS = {"", "?", "none", "unknown"}


def assign_folds(recordings: Sequence[Recording], folds: int, copy_of: Sequence[int] = ()) -> NDArray[np.int64]:
    """The fold that holds out each recording; the same one for those that share a number in `copy_of`.

    It has no seed, so that runs on the same data can be compared.
    """
    fold_r = np.full(len(recordings), NEVER_HELD_OUT)
    if folds == 1:
        return fold_r
    from sklearn.model_selection import StratifiedGroupKFold  # it takes a second to import

    species = [recording.primary for recording in recordings]
    authors = [r.filename if r.author.casefold() in ANONYMOUS else r.author.casefold() for r in recordings]
    groups = [authors[first] for first, _ in equal_pairs(copy_of)] or authors  # copies go with the first one's author
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=0)
    too_few = InputError(
        f"train.folds is {folds}, but there are too few distinct recordings or authors for that. Lower it."
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        try:
            for fold, (_, held_out) in enumerate(splitter.split(species, species, groups)):
                fold_r[held_out] = fold
        except ValueError as error:
            raise too_few from error
    # Holding out all of a species would leave that fold's model guessing at it in the submission.
    fold_r[pd.Series(fold_r).groupby(species).transform("nunique") == 1] = NEVER_HELD_OUT
    if copy_of:
        fold_r[np.isin(copy_of, np.array(copy_of)[fold_r == NEVER_HELD_OUT])] = NEVER_HELD_OUT
    if not set(range(folds)) <= set(fold_r):
        raise too_few
    return fold_r
