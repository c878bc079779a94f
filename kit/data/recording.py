"""A training recording, and the stretches of it that count."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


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

    @property
    def spans(self) -> tuple[Span, ...]:
        """Training hears these joined end to end."""
        return self.cleaned or (Span(0, self.samples),)

    @property
    def kept_samples(self) -> int:
        return sum(span.end - span.start for span in self.spans)


def recording_truth(recordings: Sequence[Recording], classes: Sequence[str]) -> pd.DataFrame:
    """Filename by class: 1 for a primary or a secondary label, and else 0."""
    column_of, truth_rc = {name: c for c, name in enumerate(classes)}, np.zeros((len(recordings), len(classes)), int)
    for truth_c, recording in zip(truth_rc, recordings, strict=True):
        truth_c[[column_of[name] for name in (recording.primary, *recording.secondary) if name in column_of]] = 1
    return pd.DataFrame(truth_rc, [recording.filename for recording in recordings], list(classes))
