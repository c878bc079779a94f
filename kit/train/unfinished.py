"""A run's folder while it is trained: who may write there, and from what it may resume."""

import json
from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path

import tomli_w
from filelock import FileLock, Timeout

from kit.data.documents import read_json_values, write_text
from kit.data.own_code import module_file, source_path
from kit.runtime.errors import InputError
from kit.runtime.files import replacing
from kit.train.recipe import Recipe
from kit.train.run import CODE_FOLDER, INPUTS_FILE, RECIPE_FILE, RUN_FILE

LOCK_FILE = ".lock"
SKIPPED_FILE = "skipped.json"


def require_trainable(folder: Path) -> None:
    """Raise unless the folder is new, empty or an unfinished run."""
    if (folder / RUN_FILE).exists():
        raise InputError(f"{folder}: holds a finished run, which is never overwritten. Choose another --out.")
    if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / INPUTS_FILE).exists()):
        raise InputError(f"{folder}: exists, and is not a run. Choose a new or empty folder for --out.")


def begun_inputs(folder: Path) -> str | None:
    """The fingerprint that an unfinished run's saved weights come from."""
    return (folder / INPUTS_FILE).read_text() if any(folder.glob("*.safetensors")) else None


def begun_without(folder: Path) -> set[str]:
    """The filenames of the recordings that were damaged when an unfinished run began."""
    return set(read_json_values(path)) if (path := folder / SKIPPED_FILE).is_file() else set()


@contextmanager
def training_in(folder: Path, recipe: Recipe, inputs: str, skipped: Set[str] = frozenset()) -> Iterator[None]:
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
        write_text(folder / SKIPPED_FILE, json.dumps(sorted(skipped)))
        write_text(folder / RECIPE_FILE, tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True)))
        for name in recipe.own_code:  # so that the run still opens after the user has gone on to the next idea
            with replacing(folder / CODE_FOLDER / module_file(name)) as draft:
                draft.write_bytes(source_path(name).read_bytes())
        yield
        (folder / SKIPPED_FILE).unlink()
        (folder / INPUTS_FILE).unlink()
