"""Scoring files with several members. Axes: k members, w windows, c classes."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Semaphore

import numpy as np

from kit.runtime.audio import Floats, UnreadableAudio
from kit.runtime.mel import MelSpec
from kit.runtime.tiles import Piece, read_pieces

CORES_VARIABLE = "BIRDCLEF_CORES"


@dataclass(frozen=True)
class Member:
    """A model in two parts, which any thread may call."""

    mel: MelSpec
    encode: Callable[[Floats], Floats]  # some tiles (w, m, f) to the features of each
    classify: Callable[[Floats], Floats]  # a whole file's features to probabilities (w, c)
    weight: float = 1.0

    def predict(self, tiles_wmf: Floats) -> Floats:
        return self.classify(self.encode(tiles_wmf))


@dataclass(frozen=True)
class FileScores:
    """A file's probabilities; or the error that it gave; or neither, when there was no time left for it."""

    path: Path
    scores_kwc: Floats | None = None
    error: str | None = None


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get(CORES_VARIABLE, cores)))


def score_files(paths: Sequence[Path], members: Sequence[Member], deadline: float = math.inf) -> Iterator[FileScores]:
    """Yield each file's scores, in order. No file is begun after `deadline`, a `time.monotonic()` reading.

    Readers decode files, and hand the pieces to one worker for each core. So one file keeps the cores as busy as
    many do, and only a few pieces are in memory.
    """
    cores, specs = usable_cores(), {member.mel for member in members}
    vacancies, abandoned = Semaphore(2 * cores), Event()

    def encode(piece: Piece) -> list[Floats]:
        try:
            tiles = {spec: piece.tiles(spec) for spec in specs}
            return [member.encode(tiles[member.mel]) for member in members]
        finally:
            vacancies.release()

    def score(path: Path) -> FileScores:
        if time.monotonic() > deadline:
            return FileScores(path)
        jobs = []
        try:
            for piece in read_pieces(path):
                if abandoned.is_set():
                    return FileScores(path)
                vacancies.acquire()
                jobs.append(workers.submit(encode, piece))
        except UnreadableAudio as error:
            return FileScores(path, error=str(error))
        features = zip(*(job.result() for job in jobs), strict=True)
        scores = [member.classify(np.concatenate(parts)) for member, parts in zip(members, features, strict=True)]
        return FileScores(path, np.stack(scores))

    with ThreadPoolExecutor(cores) as workers, ThreadPoolExecutor(cores) as readers:
        try:
            yield from readers.map(score, paths)
        finally:
            abandoned.set()  # after Ctrl-C or an error, the pools must not wait for the rest of a long file


def blend(scores_kwc: Floats, members: Sequence[Member]) -> Floats:
    """The weighted mean of the members' probabilities."""
    return np.average(scores_kwc, axis=0, weights=[member.weight for member in members]).astype(np.float32)
