"""What the planner chooses from, and what it chooses."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kit.plan.post import Post
from kit.train.run import Run


@dataclass(frozen=True)
class Candidate:
    name: str
    run_id: str
    setting: str
    folds: int
    known_c: NDArray[np.bool_]  # of the competition's classes
    has_trees: bool = False
    chose_on_soundscapes: bool = False  # its epochs, or its trees' rounds
    is_outside: bool = False
    has_teacher: bool = False


@dataclass(frozen=True)
class Seat:
    number: int  # of the candidate
    weight: float = 1.0
    folds: int = 1
    shifted: bool = False
    rescored: bool = False


@dataclass(frozen=True)
class Design:
    seats: tuple[Seat, ...]  # the most valuable first
    post: Post = field(default_factory=Post)

    @property
    def numbers(self) -> list[int]:
        return [seat.number for seat in self.seats]


def as_candidates(runs: Sequence[Run], classes: Sequence[str]) -> list[Candidate]:
    return [
        Candidate(
            str(run.folder),
            run.id,
            run.setting,
            len(run.record.weights),
            np.isin(classes, run.record.classes),
            has_trees=bool(run.record.trees),
            chose_on_soundscapes=bool(run.record.trees) or (not run.record.outside and run.recipe.train.best_epoch),
            is_outside=bool(run.record.outside),
            has_teacher=not run.record.outside and bool(run.recipe.pseudo.labels or run.recipe.distill.labels),
        )
        for run in runs
    ]
