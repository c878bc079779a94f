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
from kit.data.own_code import module_file, source_path
from kit.runtime.errors import InputError
from kit.runtime.files import file_sha256, replacing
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
            if not (self.folder / name).is_file() or file_sha256(self.folder / name) != sha256:
                raise InputError(f"{self.folder / name}: missing, or changed since training. Copy the run again.")
        return [self.folder / name for name in self.record.weights]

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
    raise InputError(
        f"{folder}: not a run, since it has no {RUN_FILE}. Give a folder from `birdclef train` or `import`."
    )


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
                f"{folder}: holds an unfinished run with another recipe, other code or other data. To resume it, "
                f"train {folder / RECIPE_FILE} on the same data. To start afresh, choose another --out."
            )
        for draft in folder.glob(".*.draft"):  # left by a kill in mid-write
            draft.unlink()
        write_text(folder / INPUTS_FILE, inputs)
        write_text(folder / RECIPE_FILE, tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True)))
        for name in recipe.own_code:  # so that the run still opens after the user has gone on to the next idea
            with replacing(folder / CODE_FOLDER / module_file(name)) as draft:
                draft.write_bytes(source_path(name).read_bytes())
        yield
        (folder / INPUTS_FILE).unlink()


def comparable_aucs(runs: Sequence[Run]) -> list[float | None]:
    """The best kind of validation that every run has. Recordings score far higher than soundscapes, so no mix."""
    for kind in ("soundscape_auc", "out_of_fold_auc"):
        aucs = [getattr(run.record.metrics, kind) for run in runs]
        is_alike = kind != "soundscape_auc" or len({frozenset(run.record.trained_soundscapes) for run in runs}) == 1
        if is_alike and None not in aucs:
            return [round(auc, 4) for auc in aucs]
    return [None] * len(runs)
