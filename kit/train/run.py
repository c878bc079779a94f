"""A run's folder. It is finished once it has a run.json, which is written last."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import tomli_w
from filelock import FileLock, Timeout
from pydantic import Field

from kit.data.documents import Artefact, Document, fingerprint, read_json, write_text
from kit.runtime.errors import InputError
from kit.train.recipe import Recipe

RUN_FILE = "run.json"
RECIPE_FILE = "recipe.toml"
SOUNDSCAPES_FILE = "soundscapes.csv"
FIRST_FOLD_FILE = "soundscapes-0.csv"
RESCORED_FILE = "soundscapes-rescored.csv"
CALLS_FILE = "calls.json"
FOLDS_FILE = "folds.csv"
OUT_OF_FOLD_FILE = "out_of_fold.csv"
INPUTS_FILE = "unfinished.txt"
LOCK_FILE = ".lock"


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


class RunRecord(Artefact):
    competition: str
    recipe: Recipe
    classes: list[str]
    weights: dict[str, str]  # each model's file, and its SHA-256
    trees: str | None = None  # the SHA-256 of their file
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
        return fingerprint(list(self.record.weights.values()))

    @property
    def trees_key(self) -> str | None:
        return self.record.trees and fingerprint(self.record.trees, self.id)

    @cached_property
    def setting(self) -> str:
        """The same for runs that differ only in their seed."""
        recipe, data = self.record.recipe, self.record.recipe.data
        values = recipe.deciding_values()
        del values["train"]["seed"]
        values |= recipe.model_dump(mode="json", include={"rescore"}, exclude_defaults=True)
        sources = [path.name for path in (*data.extra, *recipe.noise.folders, data.weights, recipe.nocall.data) if path]
        return fingerprint(values, sources, sorted(self.record.classes))


def require_classes(runs: Sequence[Run], classes: Sequence[str]) -> None:
    """A run may know only some, as long as another knows the rest."""
    advice = "Use a run that was trained on this competition's folder."
    for run in runs:
        if set(classes).isdisjoint(run.record.classes):
            raise InputError(f"{run.folder}: no output for any of the data's classes. {advice}")
    if missing := sorted(set(classes).difference(*(run.record.classes for run in runs))):
        names = str(runs[0].folder) + " and the other runs" * (len(runs) > 1)
        raise InputError(f"{names}: no output for {len(missing)} of the data's classes (first: {missing[0]}). {advice}")


def open_runs(folders: Sequence[Path]) -> list[Run]:
    """Each once. A folder of runs, such as a grid's, stands for those that are finished."""
    runs: dict[Path, Run] = {}
    for given in folders:
        inside = [] if (given / RUN_FILE).exists() else sorted(path.parent for path in given.glob(f"*/{RUN_FILE}"))
        runs |= {folder.resolve(): open_run(folder) for folder in inside or [given]}
    return list(runs.values())


def open_run(folder: Path) -> Run:
    if (folder / RUN_FILE).is_file():
        return Run(folder, read_json(RunRecord, folder / RUN_FILE))
    if (folder / INPUTS_FILE).is_file():
        raise InputError(f"{folder}: its training has not finished. Repeat the train command to resume it.")
    raise InputError(f"{folder}: not a run, since it has no {RUN_FILE}. Give a folder that `birdclef train` wrote.")


def require_trainable(folder: Path) -> None:
    """Raise unless the folder is new, empty or an unfinished run."""
    if (folder / RUN_FILE).exists():
        raise InputError(f"{folder}: holds a finished run, which is never overwritten. Choose another --out.")
    if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / INPUTS_FILE).exists()):
        raise InputError(f"{folder}: exists, and is not a run. Choose a new or empty folder for --out.")


def begun_inputs(folder: Path) -> str | None:
    """The fingerprint that an unfinished run's saved weights come from."""
    return (folder / INPUTS_FILE).read_text() if any(folder.glob("*.safetensors")) else None


@contextmanager
def training_in(folder: Path, recipe: Recipe, inputs: str) -> Iterator[None]:
    """Hold the folder for training on `inputs`, a fingerprint. What is saved there must come from the same."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"{folder}: another process is training here. Wait, or choose another --out.") from error
    with lock:
        require_trainable(folder)
        if begun_inputs(folder) not in (None, inputs):
            raise InputError(
                f"{folder}: holds an unfinished run with another recipe or other recordings. To resume it, train "
                f"{folder / RECIPE_FILE} on the same data. To start afresh, choose another --out."
            )
        for draft in folder.glob(".*.draft"):  # left by a kill in mid-write
            draft.unlink()
        write_text(folder / INPUTS_FILE, inputs)
        write_text(folder / RECIPE_FILE, tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True)))
        yield
        (folder / INPUTS_FILE).unlink()


def comparable_aucs(runs: Sequence[Run]) -> list[float | None]:
    """The best kind of validation that every run has. Recordings score far higher than soundscapes, so no mix."""
    for kind in ("soundscape_auc", "out_of_fold_auc"):
        aucs = [getattr(run.record.metrics, kind) for run in runs]
        if None not in aucs:
            return [round(auc, 4) for auc in aucs]
    return [None] * len(runs)
