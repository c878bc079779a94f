"""The plan: a short TOML file that people read and edit."""

import logging
import os
from itertools import product
from pathlib import Path
from typing import Literal

import tomli_w
from pydantic import Field, PositiveFloat, PositiveInt

from kit.data.documents import Artefact, Document, fingerprint, validate, write_text
from kit.data.typed import UserPath, read_toml_values
from kit.export.models import Precision
from kit.plan.post import Post
from kit.runtime.errors import InputError
from kit.train.run import Run, open_run, require_classes

log = logging.getLogger(__name__)

HEADER = """\
# An ensemble for `birdclef build`. Edit it freely: a run's path starts from this file's folder, and weights are
# relative. The figures describe the plan as it was made. To score an edited one, use `birdclef compare`; to time it,
# build and dry-run it.
"""
SEAL = "\n# As planned: "  # with a fingerprint of the text above it, which tells whether someone has edited it
FIRST_KEYS = (
    "format",
    "evidence",
    "expected_score",
    "expected_low",
    "expected_high",
    "projected_seconds",
    "guard_order",
)


class PlanMember(Document):
    run: UserPath
    weight: PositiveFloat = 1.0
    precision: Precision = "f32"
    folds: PositiveInt | None = None  # how many of its models are used, if not all
    shifted: bool = False
    rescored: bool = False
    validation_auc: float | None = None

    def passes(self, run: Run) -> list[tuple[int, bool, float]]:
        """Each one's fold, whether it is shifted, and its share of the weight."""
        pairs = list(product(range(self.folds or len(run.record.weights)), {False, self.shifted}))
        return [(fold, shifted, self.weight / len(pairs)) for fold, shifted in pairs]


class Plan(Artefact, Post):
    evidence: str | None = None
    expected_score: float | None = None
    expected_low: float | None = None
    expected_high: float | None = None
    projected_seconds: float | None = None
    guard_order: Literal["weight", "listed"] = "weight"
    members: list[PlanMember] = Field(min_length=1)


def read_plan(path: Path) -> Plan:
    """The plan, with the runs' paths starting from the working directory."""
    entries = (values := read_toml_values(path)).get("members")
    for key in Post.model_fields if isinstance(entries, list) else ():
        if any(isinstance(entry, dict) and key in entry for entry in entries or ()):
            raise InputError(f"{path}: {key} is for the whole plan. Move it above the first [[members]].")
    plan = validate(Plan, values, path)
    members = [member.model_copy(update={"run": path.parent / member.run}) for member in plan.members]
    return plan.model_copy(update={"members": members})


def open_members(plan: Plan, classes: list[str], path: Path, every_class: bool = True) -> list[Run]:
    runs = [open_run(member.run) for member in plan.members]
    require_classes(runs, classes, every_class)
    for member, run in zip(plan.members, runs, strict=True):
        if (member.folds or 0) > (folds := len(run.record.weights)):
            raise InputError(
                f"{path}: folds is {member.folds} for {run.folder}, which has {folds}. Lower or remove it."
            )
        if member.rescored and (member.shifted or not run.record.trees):
            cause = "its trees take no shifted pass" if run.record.trees else "it was trained without rescore.enabled"
            raise InputError(f"{path}: {run.folder} is rescored, but {cause}. Remove `rescored`.")
    return runs


def write_plan(plan: Plan, path: Path) -> None:
    figures = plan.model_dump(mode="json", exclude_none=True)
    values = {key: figures[key] for key in (*FIRST_KEYS, "blend", "smoothing") if key in figures} | plan.post_settings()
    tables = []
    for member in figures["members"]:
        member["run"] = relative_path(Path(member["run"]), path.parent)
        tables.append("[[members]]\n" + tomli_w.dumps({key: each for key, each in member.items() if each is not False}))
    text = "\n".join([HEADER, tomli_w.dumps(values), *tables])
    _keep_if_edited(path)
    write_text(path, f"{text}{SEAL}{fingerprint(text)}\n")


def require_plan_or_nothing(path: Path) -> None:
    if path.is_dir() or (path.exists() and path.stat().st_size and b"members" not in path.read_bytes()):
        raise InputError(f"{path}: exists, and is not a plan. Choose another --out.")


def _keep_if_edited(path: Path) -> None:
    earlier = path.read_bytes().decode(errors="replace") if path.exists() else ""
    text, _, seal = earlier.rpartition(SEAL)
    if earlier and seal.strip() != fingerprint(text):
        kept = path.replace(path.with_stem(f"{path.stem}-edited-{fingerprint(earlier)[:6]}"))
        log.warning("%s had been edited, and is kept as %s", path, kept)


def relative_path(path: Path, start: Path) -> str:
    """As a stored path, which stays true when the folder that holds both is moved."""
    path, start = path.resolve(), start.resolve()
    return Path(os.path.relpath(path, start) if path.drive == start.drive else path).as_posix()
