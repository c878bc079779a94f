"""A grid's file: the settings to compare, resolved into recipes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from kit.data.documents import Document, read_toml, validate
from kit.data.resources import find_toml
from kit.runtime.errors import InputError
from kit.train.recipe import Recipe, as_change, changed_recipe, parse_override

Metric = Literal["soundscape_auc", "out_of_fold_auc", "out_of_fold_accuracy"]
Changes = dict[str, Any]  # by SECTION.KEY

SMOOTHING_KEY = "plan.smoothing"
MAX_RUNS = 1000


def _dotted(values: Any) -> Any:
    """TOML reads `train.lr` as a table unless it is quoted. Both mean the same here."""
    if not isinstance(values, dict):
        return values
    flat: Changes = {}
    for key, value in values.items():
        flat |= {f"{key}.{inner}": each for inner, each in value.items()} if isinstance(value, dict) else {key: value}
    return flat


class NamedCase(Document):
    name: str
    set: Annotated[Changes, BeforeValidator(_dotted)] = Field(default={})


class GridFile(Document):
    recipe: str
    seeds: int = Field(default=3, ge=1)
    metric: Metric | None = None
    set: Annotated[Changes, BeforeValidator(_dotted)] = Field(default={})
    vary: Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], BeforeValidator(_dotted)] = Field(default={})
    cases: list[NamedCase] = Field(default=[])
    cumulative: bool = False


class AfterTraining(Document):
    smoothing: float = Field(default=0.0, ge=0, le=0.5)


@dataclass(frozen=True)
class Case:
    name: str
    recipes: list[Recipe]  # one for each seed
    smoothing: float


@dataclass(frozen=True)
class Grid:
    cases: list[Case]
    metric: Metric | None


def load_grid(name_or_path: str, overrides: Sequence[str] = (), seeds: int | None = None) -> Grid:
    """Every recipe is validated before any is trained. `overrides` lie over the file's `set`."""
    path = find_toml(name_or_path, "train_scripts/grids")
    file = read_toml(GridFile, path)
    recipe_path, seeds, axes = find_toml(file.recipe, "train_scripts", path.parent), seeds or file.seeds, file.vary
    changes = [case.set for case in file.cases]
    changes = list(accumulate(changes, lambda earlier, later: earlier | later)) if file.cumulative else changes
    named = list(zip((case.name for case in file.cases), changes, strict=True)) or [("", {})]
    if (runs := seeds * len(named) * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise InputError(f"{path}: would make {runs:,} runs, and the limit is {MAX_RUNS:,}. Split it, or vary less.")
    common = dict(file.set)
    for override in overrides:
        common |= (given := _dotted(parse_override(override)))
        if any(given.keys() & own.keys() for own in (axes, *changes)):
            raise InputError(f"--set {override}: the cases of {path} set this themselves. Copy that file, and edit it.")

    cases = []
    for (name, own), values in product(named, product(*axes.values())):
        varied = dict(zip(axes, values, strict=True))
        title = ", ".join(filter(None, [name, *(f"{key}={value}" for key, value in varied.items())])) or file.recipe
        settings, source = common | own | varied, f"{path}, case {title}"
        after = validate(AfterTraining, {"smoothing": settings.pop(SMOOTHING_KEY, 0)}, source)
        first = changed_recipe(recipe_path, map(as_change, settings.items()), source)
        trainings = (first.train.model_copy(update={"seed": first.train.seed + seed}) for seed in range(seeds))
        cases.append(Case(title, [first.model_copy(update={"train": train}) for train in trainings], after.smoothing))
    if len({case.name for case in cases}) < len(cases):
        raise InputError(f"{path}: two cases have the same name or values. Rename or remove one.")
    return Grid(cases, file.metric)
