"""The table that the trees judge: a row for each window's likeliest species, with the 2021 winner's 27 features.

Training and the notebook both make it here. Axes: w windows, c classes, k candidates, n neighbours.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kit.runtime.audio import WINDOW_S, Floats
from kit.runtime.priors import site_and_hour

NEIGHBOURS = 6
FEATURES = (
    *("year", "month", "sum_prob", "mean_prob", "max_prob"),
    *("prev6_prob", "prev5_prob", "prev4_prob", "prev3_prob", "prev2_prob", "prev_prob", "prob"),
    *("next_prob", "next2_prob", "next3_prob", "next4_prob", "next5_prob", "next6_prob"),
    *("rank", "latitude", "longitude", "bird_id", "seconds"),
    *("num_appear", "site_num_appear", "site_appear_ratio", "prob_diff"),
)


@dataclass(frozen=True)
class Occasion:
    """Where and when a file was recorded, as far as that is known."""

    site: str = ""
    year: float = math.nan
    month: float = math.nan


def occasion_of(stem: str) -> Occasion:
    """From a name like `7019_COR_20190904`."""
    date = re.search(r"_((?:19|20)\d\d)(\d\d)\d\d(?:_\d{6})?$", stem)
    return Occasion(site_and_hour(stem)[0], int(date[1]), int(date[2])) if date else Occasion()


@dataclass(frozen=True)
class Census:
    """The training recordings of each class: in all, and nearest to each site."""

    counts: Sequence[int]
    sites: Mapping[str, Sequence[float]]  # latitude and longitude
    site_counts: Mapping[str, Sequence[int]]

    def candidates(self, scores_wc: Floats, occasion: Occasion, count: int) -> tuple[NDArray[np.intp], Floats]:
        """For one file: the candidates' columns (w, k), likeliest first, and their features (w * k, 27)."""
        (windows, classes), window_w1 = scores_wc.shape, np.arange(len(scores_wc))[:, None]
        top_wk = np.argpartition(-scores_wc, (count := min(count, classes)) - 1, axis=1)[:, :count]
        column_wk = top_wk[window_w1, np.lexsort((top_wk, -scores_wc[window_w1, top_wk]), axis=1)]
        padded_wc = np.pad(scores_wc, ((NEIGHBOURS, NEIGHBOURS), (0, 0)), constant_values=np.nan)
        around_nwk = padded_wc[window_w1 + np.arange(2 * NEIGHBOURS + 1)[:, None, None], column_wk]
        own_wk, sum_w1 = around_nwk[NEIGHBOURS], scores_wc.sum(axis=1, keepdims=True)
        overall_wk = np.array(self.counts)[column_wk]
        local_wk = np.array(self.site_counts.get(occasion.site, [0] * classes), float)[column_wk]
        local_wk[local_wk == 0] = np.nan  # as in the winner's code
        columns: list[Any] = [
            *(occasion.year, occasion.month, sum_w1, sum_w1 / classes, own_wk[:, :1]),
            *around_nwk,
            *(
                np.arange(count),
                *self.sites.get(occasion.site, (np.nan, np.nan)),
                column_wk,
                WINDOW_S * (window_w1 + 1),
            ),
            *(overall_wk, local_wk, local_wk / np.maximum(overall_wk, 1)),
            own_wk - np.nanmean(around_nwk[NEIGHBOURS - 1 : NEIGHBOURS + 2], axis=0),
        ]
        features_wkf = np.empty((windows, count, len(FEATURES)), np.float32)
        for place, column in enumerate(columns):
            features_wkf[:, :, place] = column
        return column_wk, features_wkf.reshape(-1, len(FEATURES))
