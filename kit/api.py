"""The Python interface, for notebooks: train, plan, build, predict and score. `docs/python.md` describes it."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

import pandas as pd

from kit.data.competition import DEFAULT_COMPETITION, load_competition
from kit.data.folder import DataFolder
from kit.data.messages import show_messages
from kit.data.metrics import METRICS
from kit.data.resources import find_toml
from kit.plan.plan import require_plan_or_nothing
from kit.plan.planner import Wishes
from kit.runtime.errors import InputError, KitError
from kit.ship.build import open_build
from kit.ship.builder import make_build
from kit.ship.planning import write_best_plan
from kit.ship.predict import gather_audio, predict_table
from kit.train.recipe import as_change, changed_recipe

__all__ = ["InputError", "KitError", "build", "plan", "predict", "score", "train"]

Place = str | PathLike[str]

show_messages()


def train(
    recipe: Place,
    *,
    data: Place,
    out: Place,
    settings: Mapping[str, object] | None = None,
    competition: Place = DEFAULT_COMPETITION,
) -> Path:
    """Train or resume a run, and return its folder. `settings` are like `{"train.epochs": 5}`."""
    from kit.train.pipeline import train_run

    path, changes = find_toml(str(recipe), "train_scripts"), map(as_change, (settings or {}).items())
    return train_run(changed_recipe(path, changes, path), _folder(data, competition), _path(out)).folder


def plan(
    runs: Place | Sequence[Place],
    *,
    data: Place,
    out: Place = "plan.toml",
    budget_minutes: float | None = None,
    keep_all: bool = False,
    precision: Literal["auto", "f32"] = "auto",
    competition: Place = DEFAULT_COMPETITION,
) -> Path:
    """Write the best plan that fits the budget, with its page, and return its file."""
    require_plan_or_nothing(_path(out))
    folder = _folder(data, competition)
    if precision not in ("auto", "f32") or not (budget_minutes is None or budget_minutes > 0):
        raise InputError('precision must be "auto" or "f32", and budget_minutes above 0. Correct the call.')
    wishes = Wishes(60 * (budget_minutes or folder.competition.limit_minutes), keep_all, precision == "auto")
    write_best_plan(_paths(runs), folder, wishes, _path(out), "kaggle")
    return _path(out)


def build(
    plan: Place, *, data: Place, out: Place = "build", wheels: bool = True, competition: Place = DEFAULT_COMPETITION
) -> Path:
    """Make the model dataset and the notebook, and return their folder."""
    return make_build(_path(plan), _folder(data, competition), _path(out), wheels).folder


def predict(build: Place, audio: Place | Sequence[Place], *, skip_unreadable: bool = False) -> pd.DataFrame:
    """The submission's table for files, or folders of them, indexed by `row_id`."""
    table, errors = predict_table(open_build(_path(build)), gather_audio(_paths(audio)))
    if errors and not skip_unreadable:
        raise InputError("\n".join([*errors, "To score the other files, pass skip_unreadable=True."]))
    return table


def score(scores: pd.DataFrame | Place, solution: Place, *, competition: Place = DEFAULT_COMPETITION) -> float:
    """The competition's metric for a table or its CSV."""
    metric = METRICS[load_competition(str(competition)).metric]
    if isinstance(scores, pd.DataFrame):
        return metric.score_table(scores, _path(solution))
    return metric.score_csv(_path(scores), _path(solution))


def _path(place: Place) -> Path:
    if not isinstance(place, str | PathLike):
        raise InputError(f"A {type(place).__name__} is given where a file or a folder is needed. Give its path.")
    return Path(place).expanduser()


def _paths(places: Place | Sequence[Place]) -> list[Path]:
    if not (paths := [_path(places)] if isinstance(places, str | PathLike) else list(map(_path, places))):
        raise InputError("The list of paths is empty. Give at least one.")
    return paths


def _folder(data: Place, competition: Place) -> DataFolder:
    return DataFolder(_path(data), load_competition(str(competition)))
