"""What models cost here, and what that means for the hidden set on Kaggle."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kit.data.competition import Competition
from kit.data.documents import Document, write_text
from kit.plan.machine import kaggle_machine, start_capped_python
from kit.runtime.errors import KitError
from kit.runtime.job import SCORING_SHARE


class ModelCost(Document):
    load_s: float
    front_end_s: float  # for each window, and shared by the members with the same spectrogram
    network_s: float  # for each window


class Timings(Document):
    gflops: float
    models: list[ModelCost]

    @property
    def slowdown(self) -> float:
        """How many times longer Kaggle should take. It is never assumed to be the faster machine."""
        return max(1.0, self.gflops / kaggle_machine().gflops)

    def project(self, start_up_s: float, window_s: float, competition: Competition) -> float:
        return self.slowdown * (start_up_s + window_s * competition.hidden_windows)


def measure(models: Sequence[Path] = (), audio: Sequence[Path] = (), classes: Sequence[str] = ()) -> Timings:
    """Time this CPU, and each exported model on `audio`, under Kaggle's caps."""
    with tempfile.TemporaryDirectory() as scratch:
        request = Path(scratch, "request.json")
        write_text(request, json.dumps({"models": models, "audio": audio, "classes": classes}, default=str))
        arguments = ["-m", "kit.plan.stopwatch", str(request)]
        with start_capped_python(arguments, {}, stdout=subprocess.PIPE) as process:
            output, _ = process.communicate()
    if process.returncode:
        raise KitError(f"Timing the models failed with exit code {process.returncode}; its error is above.")
    return Timings.model_validate_json(output)


def fits(projected_s: float, limit_s: float) -> bool:
    """Whether the notebook would end before it has to stop taking files."""
    return projected_s <= SCORING_SHARE * limit_s
