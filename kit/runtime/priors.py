"""How likely each class is at a file's site and hour, from labelled soundscapes. Axes: k tallies, c classes."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import logit

from kit.runtime.audio import Floats

# A site, an hour, the labelled windows there, and how many of them hold each class.
type SiteCount = tuple[str, str, int, dict[str, int]]

SITE_AND_HOUR = re.compile(r"([A-Za-z0-9]+)_(?:19|20)\d{6}(?:_(\d\d)\d{4})?$")
HALF_TRUSTED_ROWS = 8, 8, 4  # of an hour, a site, and both
RAREST = 1e-4


def site_and_hour(stem: str) -> tuple[str, str]:
    """From a name that ends like `S05_20250227_010002`. What it does not give is empty."""
    found = SITE_AND_HOUR.search(stem)
    return (found[1], found[2] or "") if found else ("", "")


def prior_logits(counts: Sequence[SiteCount], classes: Sequence[str], stems: Sequence[str]) -> list[Floats]:
    """For each file, how far the overall rates move: towards its hour's, its site's, then those of both."""
    site_k, hour_k, rows_k = (np.array([count[part] for count in counts]) for part in range(3))
    heard_kc = np.array([[count[3].get(name, 0) for name in classes] for count in counts])

    @cache
    def at(site: str, hour: str) -> Floats:
        rate_c = overall_c = heard_kc.sum(axis=0) / rows_k.sum()
        same_hour_k, same_site_k = (hour_k == hour) & bool(hour), (site_k == site) & bool(site)
        for same_k, doubt in zip((same_hour_k, same_site_k, same_hour_k & same_site_k), HALF_TRUSTED_ROWS, strict=True):
            rate_c = (heard_kc[same_k].sum(axis=0) + doubt * rate_c) / (rows_k[same_k].sum() + doubt)
        return np.subtract(*logit(np.clip([rate_c, overall_c], RAREST, 1 - RAREST))).astype(np.float32)

    return [at(*site_and_hour(stem)) for stem in stems]
