"""The plan: a short TOML file that people read and edit."""

import os
from pathlib import Path
from typing import Literal

import tomli_w
from pydantic import Field, PositiveFloat

from kit.data.documents import Artefact, Document, read_toml, write_text

HEADER = """\
# An ensemble for `birdclef build`. Edit it freely: a run's path starts from this file's folder, and weights are
# relative. The figures describe the plan as it was made; `birdclef dry-run` times an edited one.
"""


class PlanMember(Document):
    run: Path
    weight: PositiveFloat = 1.0
    precision: Literal["f32"] = "f32"
    validation_auc: float | None = None


class Plan(Artefact):
    projected_seconds: float | None = None
    members: list[PlanMember] = Field(min_length=1)


def read_plan(path: Path) -> Plan:
    """The plan, with the runs' paths starting from the working directory."""
    plan = read_toml(Plan, path)
    members = [member.model_copy(update={"run": path.parent / member.run}) for member in plan.members]
    return plan.model_copy(update={"members": members})


def write_plan(plan: Plan, path: Path) -> None:
    values = plan.model_dump(mode="json", exclude_none=True)
    tables = []
    for member in values.pop("members"):
        member["run"] = relative_path(Path(member["run"]), path.parent)
        tables.append("[[members]]\n" + tomli_w.dumps(member))
    write_text(path, "\n".join([HEADER, tomli_w.dumps(values), *tables]))


def relative_path(path: Path, start: Path) -> str:
    """As a stored path, which stays true when the folder that holds both is moved."""
    return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
