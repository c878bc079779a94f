"""A run's folder. It is finished once it has a run.json, which is written last."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import Field

from kit.data.documents import Artefact, Document, fingerprint, read_json
from kit.data.scores import read_scores
from kit.runtime.errors import InputError
from kit.runtime.files import file_sha256, reachable
from kit.runtime.tiles import FrontEnd
from kit.runtime.waves import WaveSpec
from kit.train.recipe import Recipe

RUN_FILE = "run.json"
RECIPE_FILE = "recipe.toml"
SOUNDSCAPES_FILE = "soundscapes.csv"
FIRST_FOLD_FILE = "soundscapes-0.csv"
RESCORED_FILE = "soundscapes-rescored.csv"
CALLS_FILE = "calls.json"
CODE_FOLDER = "code"
FOLDS_FILE = "folds.csv"
OUT_OF_FOLD_FILE = "out_of_fold.csv"
INPUTS_FILE = "unfinished.txt"


class Rung(Document):
    """A step of the 2021 method, with the thresholds that suit the labelled soundscapes and its row F1 on them."""

    name: Literal["threshold", "trees", "injection"]
    threshold: float
    nocall_below: float
    f1: float


class Metrics(Document):
    soundscape_auc: float | None = None
    out_of_fold_auc: float | None = None
    out_of_fold_accuracy: float | None = None
    detector_accuracy: float | None = None
    rescored_auc: float | None = None
    ladder: list[Rung] = Field(default=[])


class Outside(Document):
    """A model that was imported, and not trained here."""

    wave: WaveSpec
    has_embeddings: bool
    files: dict[str, str]  # the SHA-256 of those beside its weights


class RunRecord(Artefact):
    competition: str
    recipe: Recipe | None = None
    outside: Outside | None = None  # in place of a recipe
    classes: list[str]
    weights: dict[str, str]  # each model's file, and its SHA-256
    trees: str | None = None  # the SHA-256 of their file
    trained_soundscapes: list[str] = Field(default=[])  # the stems of the labelled ones that cannot validate it
    metrics: Metrics
    mixed_precision: str
    versions: dict[str, str]


@dataclass(frozen=True)
class Run:
    folder: Path
    record: RunRecord

    @cached_property
    def id(self) -> str:
        """The same for a copy, wherever it lies."""
        outside = self.record.outside
        return fingerprint([*self.record.weights.values(), *(outside.files.values() if outside else ())])

    @property
    def recipe(self) -> Recipe:
        if self.record.recipe is None:
            raise InputError(f"{self.folder}: is an outside model, and has no recipe. Give a run that was trained.")
        return self.record.recipe

    @property
    def front_end(self) -> FrontEnd:
        return self.record.outside.wave if self.record.outside else self.recipe.mel

    def weights_paths(self) -> list[Path]:
        """One for each fold, once every file is known to be as it was written."""
        for name, sha256 in (self.record.weights | (self.record.outside.files if self.record.outside else {})).items():
            self.verified(name, sha256)
        return [self.folder / name for name in self.record.weights]

    def verified(self, name: str, sha256: str | None) -> Path:
        if not (path := self.folder / name).is_file() or file_sha256(path) != sha256:
            raise InputError(f"{path}: missing, or changed since training. Copy the run again.")
        return path

    def table(self, name: str) -> pd.DataFrame:
        if (table := read_scores(self.folder / name)) is None:
            raise InputError(f"{self.folder / name}: no such file. Copy the run again, or delete it and train anew.")
        return table

    @property
    def trees_key(self) -> str | None:
        return self.record.trees and fingerprint(self.record.trees, self.id)

    @cached_property
    def setting(self) -> str:
        """The same for runs that differ only in their seed."""
        if (recipe := self.record.recipe) is None:
            return self.id
        values = recipe.deciding_values()
        del values["train"]["seed"]
        values |= recipe.model_dump(mode="json", include={"rescore"}, exclude_defaults=True)
        return fingerprint(values, [path.name for path in recipe.paths], sorted(self.record.classes))


def require_classes(runs: Sequence[Run], classes: Sequence[str], every_class: bool = True) -> None:
    """A run may know only some, as long as another knows the rest."""
    advice = "Use a run that was trained on this competition's folder."
    for run in runs:
        if set(classes).isdisjoint(run.record.classes):
            raise InputError(f"{run.folder}: no output for any of the data's classes. {advice}")
    if every_class and (missing := sorted(set(classes).difference(*(run.record.classes for run in runs)))):
        names = str(runs[0].folder) + " and the other runs" * (len(runs) > 1)
        fix = "Add a run that was trained on this competition's folder."
        raise InputError(f"{names}: no output for {len(missing)} of the data's classes (first: {missing[0]}). {fix}")


def trained_soundscapes(runs: Iterable[Run]) -> set[str]:
    return {stem for run in runs for stem in run.record.trained_soundscapes}


def open_runs(folders: Sequence[Path]) -> list[Run]:
    """Each once. A folder of runs, such as a grid's, stands for those that are finished."""
    runs: dict[Path, Run] = {}
    for given in folders:
        inside = [] if (given / RUN_FILE).exists() else sorted(path.parent for path in given.glob(f"*/{RUN_FILE}"))
        runs |= {folder.resolve(): open_run(folder) for folder in inside or [given]}
    return list(runs.values())


def open_run(folder: Path) -> Run:
    if reachable(folder / RUN_FILE).is_file():
        return Run(folder, read_json(RunRecord, folder / RUN_FILE))
    if (folder / INPUTS_FILE).is_file():
        raise InputError(f"{folder}: its training has not finished. Repeat the train command to resume it.")
    raise InputError(
        f"{folder}: not a run, since it has no {RUN_FILE}. Give a folder from `birdclef train` or `import`."
    )


def comparable_aucs(runs: Sequence[Run]) -> list[float | None]:
    """The best kind of validation that every run has. Recordings score far higher than soundscapes, so no mix."""
    for kind in ("soundscape_auc", "out_of_fold_auc"):
        aucs = [getattr(run.record.metrics, kind) for run in runs]
        is_alike = kind != "soundscape_auc" or len({frozenset(run.record.trained_soundscapes) for run in runs}) == 1
        if is_alike and None not in aucs:
            return [round(auc, 4) for auc in aucs]
    return [None] * len(runs)
