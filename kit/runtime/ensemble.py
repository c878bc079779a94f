"""Scoring files with several members. Axes: w windows, m mel bands, f frames, c classes."""

import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kit.runtime.audio import Floats, UnreadableAudio
from kit.runtime.crew import Crew, usable_cores
from kit.runtime.tiles import FrontEnd, Piece, read_pieces

DECODING = "decoding"


@dataclass(frozen=True)
class Member:
    """A model in two parts, which any thread may call."""

    front_end: FrontEnd
    encode: Callable[[Floats], Floats]  # some tiles (w, m, f) to the features of each
    classify: Callable[[Floats], Floats]  # a whole file's features to probabilities (w, c)
    weight: float = 1.0
    shifted: bool = False  # whether its tiles begin half a window late
    run: str | None = None  # shared by a run's folds and passes
    unknown: frozenset[int] = frozenset()  # the columns of the classes that it has no output for

    def rows(self, features: Floats) -> Floats:
        """A file's probabilities. In a shifted pass, a window gets the mean of the two tiles that overlap it."""
        scores_wc = self.classify(features)
        return (scores_wc + np.concatenate([scores_wc[:1], scores_wc[:-1]])) / 2 if self.shifted else scores_wc

    def predict(self, tiles_wmf: Floats) -> Floats:
        return self.classify(self.encode(tiles_wmf))

    def scoring(self, classes: Sequence[str], own_classes: Sequence[str]) -> "Member":
        """The same member with a column for each of `classes`, where it now has one for each of `own_classes`."""
        known_c = np.isin(classes, own_classes)
        columns = [own_classes.index(name) for name in classes if name in own_classes]

        def classify(features: Floats) -> Floats:
            scores_wc = np.zeros((len(features), len(classes)), np.float32)
            scores_wc[:, known_c] = self.classify(features)[:, columns]
            return scores_wc

        return replace(self, classify=classify, unknown=frozenset(np.flatnonzero(~known_c).tolist()))


@dataclass(frozen=True)
class FileScores:
    path: Path
    scores: dict[int, Floats] = field(default_factory=dict)  # (w, c) of each member that heard it, by its number
    error: str | None = None
    timings: list[tuple[Hashable, float]] = field(default_factory=list)  # of DECODING, a front end or a member's number

    @property
    def windows(self) -> int:
        return len(next(iter(self.scores.values()), ()))


def score_files(paths: Sequence[Path], members: Sequence[Member]) -> Iterator[FileScores]:
    """Yield each file's scores from every member, in order, however long that takes."""
    with Crew(usable_cores()) as crew:
        yield from crew.conduct(partial(score_file, crew, dict(enumerate(members))), paths)


def score_file(crew: Crew, members: Mapping[int, Member], path: Path) -> FileScores:
    """Each piece is encoded by whichever thread is free, so one file keeps the cores as busy as many do.

    Decoding a piece queues behind encoding the one before, so only a few are in memory.
    """
    timings: list[tuple[Hashable, float]] = []
    shifts: dict[FrontEnd, set[bool]] = defaultdict(set)
    for member in members.values():
        shifts[member.front_end].add(member.shifted)

    def timed(part: Hashable, step: Callable[..., Any], *arguments: object) -> Any:
        crew.check_in()
        started = time.monotonic()
        result = step(*arguments)
        timings.append((part, time.monotonic() - started))
        return result

    def encode(piece: Piece) -> dict[int, Floats]:
        tiles = {spec: timed(spec, piece.passes, spec, wanted) for spec, wanted in shifts.items()}
        return {
            number: timed(number, each.encode, tiles[each.front_end][each.shifted]) for number, each in members.items()
        }

    def classify(features: Sequence[dict[int, Floats]]) -> dict[int, Floats]:
        return {
            number: timed(number, member.rows, np.concatenate([piece[number] for piece in features]))
            for number, member in members.items()
        }

    pieces = read_pieces(path)
    jobs: list[Future[dict[int, Floats]]] = []
    try:
        while piece := crew.run(partial(timed, DECODING, next, pieces, None)):
            jobs.append(crew.start(partial(encode, piece)))
        scores = crew.run(partial(classify, [crew.finish(job) for job in jobs]))
    except UnreadableAudio as error:
        traceback.clear_frames(error.__traceback__)  # which hold the resampler, and soxr complains of it at exit
        return FileScores(path, error=str(error))
    finally:
        for job in jobs:
            job.cancel()
    finite = {number: scores_wc for number, scores_wc in scores.items() if np.isfinite(scores_wc).all()}
    fault = f"{path}: {len(scores) - len(finite)} of {len(scores)} members gave scores that are not numbers."
    return FileScores(path, finite, None if len(finite) == len(scores) else fault, timings)
