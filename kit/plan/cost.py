"""What models cost here, and what that means for the hidden set on Kaggle. Axes: m runs, t teams."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np

from kit.data.competition import Competition
from kit.data.documents import Document
from kit.plan.design import Seat
from kit.plan.machine import ask_capped_python
from kit.plan.resampling import Reals
from kit.plan.speed import Slowdown, Speed
from kit.runtime.errors import KitError
from kit.runtime.job import SCORING_SHARE


class TooSlow(KitError):
    """It does not fit the time, and nothing was spent."""


class ModelCost(Document):
    """But for the first, these are for each window."""

    load_s: float
    decoding_s: float  # shared by all members
    spectrogram_s: float  # shared by those with the same settings
    network_s: float

    def slowed(self, slowdown: Slowdown) -> ModelCost:
        return ModelCost(**{part: slowdown.factor * seconds for part, seconds in self})


class Timings(Document):
    speed: Speed
    models: list[ModelCost]


@dataclass(frozen=True)
class Pricing:
    """The hidden set's seconds on Kaggle. The folds of a run cost the same, and so does a shifted pass."""

    costs: Sequence[ModelCost]  # on Kaggle
    spectrograms: Sequence[Hashable]
    windows: int

    def seconds(self, seats: Sequence[Seat]) -> float:
        counts_m = np.zeros(len(self.costs))
        for seat in seats:
            counts_m[seat.number] = seat.folds * (1 + seat.shifted)
        return float(self.of_counts(counts_m[None])[0])

    def of_counts(self, counts_tm: Reals) -> Reals:
        """For teams with so many models of each run."""
        decoding_s, own_m, uses_mk, shared_k = self._parts
        return decoding_s + counts_tm @ own_m + (counts_tm @ uses_mk > 0) @ shared_k

    @cached_property
    def _parts(self) -> tuple[float, Reals, Reals, Reals]:
        uses_mk = np.array([[own == each for each in set(self.spectrograms)] for own in self.spectrograms], float)
        shared_k = [self.windows * cost.spectrogram_s for cost in self.costs] @ uses_mk / uses_mk.sum(axis=0)
        own_m = np.array([cost.load_s + self.windows * cost.network_s for cost in self.costs])
        return self.windows * fmean(cost.decoding_s for cost in self.costs), own_m, uses_mk, shared_k


def project(slowdown: Slowdown, start_up_s: float, window_s: float, competition: Competition) -> float:
    """The hidden set's seconds on Kaggle, from the times on this machine."""
    return slowdown.factor * (start_up_s + window_s * competition.hidden_windows)


def measure(models: Sequence[Path] = (), audio: Sequence[Path] = (), classes: Sequence[str] = ()) -> Timings:
    """Time this CPU, and each exported model on `audio`, under Kaggle's caps."""
    request = {"models": models, "audio": audio, "classes": classes}
    return Timings.model_validate_json(ask_capped_python("kit.plan.stopwatch", request))


def usable_seconds(limit_s: float) -> float:
    """After this, the notebook has to give work up."""
    return SCORING_SHARE * limit_s


def fits(projected_s: float, limit_s: float) -> bool:
    return projected_s <= usable_seconds(limit_s)
