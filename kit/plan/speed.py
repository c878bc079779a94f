"""How much slower Kaggle's CPU is than this one: assumed at first, and then as its commit runs have measured it."""

import re
from datetime import UTC, datetime
from pathlib import Path
from statistics import median_high

from pydantic import PositiveFloat

from kit.data.documents import Artefact, Document, fingerprint, read_json, write_json
from kit.data.resources import STATE_FOLDER
from kit.plan.machine import kaggle_machine
from kit.runtime.workload import SPEED_LABEL

READINGS_FOLDER = "kaggle-cpu"
RECENT_READINGS = 5
OTHER_CPU_MARGIN = 1.1  # the scored run may get another CPU than the commit runs did


class Speed(Document):
    """The rates of the fixed workload."""

    gflops: PositiveFloat
    spectrograms_per_s: PositiveFloat

    def mean_with(self, other: Speed) -> Speed:
        return Speed(**{name: (rate + getattr(other, name)) / 2 for name, rate in self})


class Reading(Artefact):
    taken: datetime
    speed: Speed


class Slowdown(Document):
    factor: float
    readings: int = 0

    @property
    def is_provisional(self) -> bool:
        """Whether one or two unlucky commit runs could be deciding it."""
        return 0 < self.readings < RECENT_READINGS

    def __str__(self) -> str:
        return f"{'measured' if self.readings else 'assumed'} to be {self.factor:.1f} times as slow as this one"


def keep_reading(version: str, commit_log: str) -> None:
    """Note the speed that a notebook version's log gives. A notebook from before 0.3.0 gives none."""
    if found := re.search(rf"(?m)^{SPEED_LABEL}(\{{.*\}})", commit_log):
        reading = Reading(taken=datetime.now(UTC), speed=Speed.model_validate_json(found[1]))
        write_json(STATE_FOLDER / READINGS_FOLDER / f"{fingerprint(version)}.json", reading)


def kaggle_slowdown(here: Speed, state: Path = STATE_FOLDER) -> Slowdown:
    """By the part of the workload that suffers more. Until it is measured, Kaggle is never the faster machine."""
    paths = (state / READINGS_FOLDER).glob("*.json")
    readings = sorted((read_json(Reading, path) for path in paths), key=lambda reading: reading.taken)
    if not (recent := [reading.speed for reading in readings[-RECENT_READINGS:]]):
        return Slowdown(factor=max(1.0, here.gflops / kaggle_machine().gflops))
    ratios = [max(here.gflops / there.gflops, here.spectrograms_per_s / there.spectrograms_per_s) for there in recent]
    return Slowdown(factor=OTHER_CPU_MARGIN * median_high(ratios), readings=len(recent))
