"""What models cost here, and what that means for the hidden set on Kaggle."""

from collections.abc import Sequence
from pathlib import Path

from kit.data.competition import Competition
from kit.data.documents import Document
from kit.plan.machine import ask_capped_python
from kit.plan.speed import Slowdown, Speed
from kit.runtime.job import SCORING_SHARE


class ModelCost(Document):
    load_s: float
    front_end_s: float  # for each window, and shared by the members with the same spectrogram
    network_s: float  # for each window


class Timings(Document):
    speed: Speed
    models: list[ModelCost]


def project(slowdown: Slowdown, start_up_s: float, window_s: float, competition: Competition) -> float:
    """The hidden set's seconds on Kaggle, from the times on this machine."""
    return slowdown.factor * (start_up_s + window_s * competition.hidden_windows)


def measure(models: Sequence[Path] = (), audio: Sequence[Path] = (), classes: Sequence[str] = ()) -> Timings:
    """Time this CPU, and each exported model on `audio`, under Kaggle's caps."""
    request = {"models": models, "audio": audio, "classes": classes}
    return Timings.model_validate_json(ask_capped_python("kit.plan.stopwatch", request))


def fits(projected_s: float, limit_s: float) -> bool:
    """Whether the notebook would end before it has to give work up."""
    return projected_s <= SCORING_SHARE * limit_s
