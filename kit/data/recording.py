"""A training recording, and the stretches of it that count."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

from kit.runtime.audio import WINDOW_SAMPLES

ARCHIVE_ID = re.compile(r"(?:^|[/\\])(XC|iNat|CSA)(\d+)[^/\\]*$", re.IGNORECASE)
XENO_CANTO_URL = re.compile(r"xeno-canto\.org/(\d+)")


class Span(NamedTuple):
    """Samples at 32 kHz, and their weight against the recording's other spans."""

    start: int
    end: int
    weight: float = 1.0


@dataclass(frozen=True)
class Recording:
    filename: str  # as in the metadata; a stem is no key, since one id can sit in two species' folders
    path: Path
    primary: str
    secondary: tuple[str, ...]
    author: str  # empty when unknown
    samples: int
    weight: float = 1.0
    place: tuple[float, float] | None = None  # latitude and longitude
    rating: float | None = None  # up to 5
    archive_id: str = ""  # such as XC134896
    is_extra: bool = False  # from outside the competition's folder
    cleaned: tuple[Span, ...] = ()  # what is left of it, if parts were cut or reweighted
    date: tuple[int, int] = (0, 0)  # year and month; 0 where unknown
    calls: tuple[float, ...] = ()  # a detector's chance of a call in each of its first windows

    @property
    def spans(self) -> tuple[Span, ...]:
        """Training hears these joined end to end."""
        return self.cleaned or (Span(0, self.samples),)

    @property
    def kept_samples(self) -> int:
        return sum(span.end - span.start for span in self.spans)

    def heard_windows(self, most: int) -> int:
        """From its start to the end of what is kept."""
        return min(most, -(-self.spans[-1].end // WINDOW_SAMPLES))

    def window_at(self, kept_sample: int) -> int:
        """The window of the file that holds this sample of the kept audio."""
        for span in self.spans:
            if kept_sample < span.end - span.start:
                break
            kept_sample -= span.end - span.start
        return min(span.start + kept_sample, span.end - 1) // WINDOW_SAMPLES

    def call_chance(self, window: int | None) -> float:
        """Or the highest of all. Past those that were judged it is their mean, and without a detector 1."""
        if not self.calls or window is None:
            return max(self.calls, default=1.0)
        return self.calls[window] if window < len(self.calls) else fmean(self.calls)

    def shortened(self, samples: int) -> Recording:
        """With no more than so much of its kept audio."""
        spans, left = [], samples
        for span in self.spans:
            spans += [span._replace(end=min(span.end, span.start + left))] if left > 0 else []
            left -= span.end - span.start
        return replace(self, cleaned=tuple(spans)) if left < 0 else self


def recording_truth(recordings: Sequence[Recording], classes: Sequence[str]) -> pd.DataFrame:
    """Filename by class: 1 for a primary or a secondary label, and else 0."""
    column_of, truth_rc = (
        {name: c for c, name in enumerate(classes)},
        np.zeros((len(recordings), len(classes)), np.int8),
    )
    for truth_c, recording in zip(truth_rc, recordings, strict=True):
        truth_c[[column_of[name] for name in (recording.primary, *recording.secondary) if name in column_of]] = 1
    return pd.DataFrame(truth_rc, [recording.filename for recording in recordings], list(classes))


def archive_id(filename: str, url: str = "") -> str:
    if found := XENO_CANTO_URL.search(url):
        return f"XC{int(found[1])}"
    return f"{found[1].upper()}{int(found[2])}" if (found := ARCHIVE_ID.search(filename)) else ""
