"""Rescoring a run's likeliest species with LightGBM. Axes: w windows, c classes."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from kit.runtime.audio import Floats
from kit.runtime.candidates import Census, occasion_of
from kit.runtime.crew import usable_cores
from kit.runtime.ensemble import FileScores

TREES_FILE = "trees.json"
PASSED_OVER = 1e-5  # scales the scores of the other species, which keep their order below the candidates
TIMED_FILES = 4


class Rescorer:
    def __init__(self, card: Mapping[str, Any], classes: Sequence[str]) -> None:
        """For scores in the order of `classes`. LightGBM is imported late, because the notebook installs it first."""
        import lightgbm

        self.boosters = [lightgbm.Booster(model_str=text) for text in card["boosters"]]
        self.census, self.count, self.each_model = Census(**card["census"]), card["candidates"], card["each_model"]
        self.classes, self.own_classes = len(classes), len(card["classes"])
        self.columns = [classes.index(name) for name in card["classes"] if name in classes]
        self.own_columns = [column for column, name in enumerate(card["classes"]) if name in classes]

    @classmethod
    def load(cls, folder: Path, classes: Sequence[str]) -> Self:
        return cls(json.loads((folder / TREES_FILE).read_bytes()), classes)

    def rescore(self, files: Sequence[Floats], stems: Sequence[str]) -> list[Floats]:
        """A candidate's score becomes the trees' mean. All the files go to LightGBM at once."""
        tables = []
        for scores_wc, stem in zip(files, stems, strict=True):
            tables.append(self.census.candidates(self._in_own_order(scores_wc), occasion_of(stem), self.count))
        features = np.concatenate([features for _, features in tables])
        chances = np.mean([np.asarray(each.predict(features, num_threads=usable_cores())) for each in self.boosters], 0)
        rescored, first = [], 0
        for scores_wc, (column_wk, _) in zip(files, tables, strict=True):
            own_wc = PASSED_OVER * self._in_own_order(scores_wc)
            np.put_along_axis(own_wc, column_wk, chances[first : first + column_wk.size].reshape(column_wk.shape), 1)
            rescored.append(np.zeros_like(scores_wc))
            rescored[-1][:, self.columns], first = own_wc[:, self.own_columns], first + column_wk.size
        return rescored

    def apply(self, files: Sequence[FileScores], numbers: Sequence[int]) -> list[FileScores]:
        """To the members with these numbers, which are one run's: to each alone, or else to their mean."""
        rescored = [replace(file, scores=dict(file.scores)) for file in files]
        for team in [[number] for number in numbers] if self.each_model else [numbers]:
            if heard := [file for file in rescored if file.scores.keys() & team]:
                means = [np.mean([file.scores[n] for n in team if n in file.scores], axis=0) for file in heard]
                for file, scores_wc in zip(heard, self.rescore(means, [f.path.stem for f in heard]), strict=True):
                    file.scores.update(dict.fromkeys(file.scores.keys() & team, scores_wc))
        return rescored

    def seconds_per_window(self, members: int, file_windows: int) -> float:
        """Measured on made-up scores, so that the guard can set the time aside."""
        scores = np.random.default_rng(0).random((TIMED_FILES, file_windows, self.classes), np.float32) ** 20
        started = time.monotonic()
        self.rescore(list(scores), [""] * TIMED_FILES)
        return (time.monotonic() - started) / (TIMED_FILES * file_windows) * (members if self.each_model else 1)

    def _in_own_order(self, scores_wc: Floats) -> Floats:
        own_wc = np.zeros((len(scores_wc), self.own_classes), np.float32)
        own_wc[:, self.own_columns] = scores_wc[:, self.columns]
        return own_wc


Rescorers = Sequence[tuple[Rescorer, Sequence[int]]]  # each with the numbers of its run's members


def load_rescorers(
    entries: Sequence[Mapping[str, Any]], folders: Mapping[str, Path], classes: Sequence[str]
) -> Rescorers:
    names = [entry["trees"] for entry in entries]
    numbers = {name: [number for number, own in enumerate(names) if own == name] for name in filter(None, names)}
    return [(Rescorer.load(folders[name], classes), own) for name, own in numbers.items()]


def rescore_files(files: Sequence[FileScores], rescorers: Rescorers) -> Sequence[FileScores]:
    for rescorer, numbers in rescorers:
        files = rescorer.apply(files, numbers)
    return files
