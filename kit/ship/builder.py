"""From a plan to a build."""

import json
import logging
from collections.abc import Sequence
from fnmatch import fnmatch
from operator import itemgetter
from pathlib import Path

from kit.data.documents import fingerprint, write_json, write_text
from kit.data.folder import DataFolder
from kit.data.staging import copy_files, exclusively, staged_folder
from kit.export.models import Int8Refused, Precision, export_run, export_trees, int8_method, model_keys
from kit.plan.gate import pass_gate
from kit.plan.machine import kaggle_machine
from kit.plan.plan import open_members, read_plan, relative_path
from kit.plan.post import ResolvedPost, resolve_post
from kit.runtime.errors import InputError, KitError
from kit.runtime.files import file_sha256
from kit.runtime.mounts import MANIFEST_FILE, MODELS_FOLDER
from kit.ship.build import (
    BUILD_FILE,
    DATASET_FOLDER,
    NOTEBOOK_FILE,
    Build,
    BuildRecord,
    BuiltMember,
    is_build,
    open_build,
)
from kit.ship.notebook import render_notebook
from kit.ship.wheels import kaggle_wheels
from kit.train.run import Run, comparable_aucs

log = logging.getLogger(__name__)

DATASET_CONTENTS = (
    MANIFEST_FILE,
    *(f"{name}-*.whl" for name in kaggle_machine().packages(with_trees=True)),
    f"{MODELS_FOLDER}/*/*",
)
BUILD_CONTENTS = (BUILD_FILE, NOTEBOOK_FILE, *(f"{DATASET_FOLDER}/{name}" for name in DATASET_CONTENTS))


def make_build(plan_path: Path, data: DataFolder, out: Path, wheels: bool = True) -> Build:
    """Write the build, in the place of an earlier one if `out` holds one."""
    _require_replaceable(out)
    runs, members, post = _resolve(plan_path, data)
    used = {name for member in members for name in (member.model, member.original)}
    models = {folder for run, kind in runs for folder in _export(run, kind, data, plan_path) if folder.name in used}
    models |= {export_trees(run) for run, _ in runs if run.trees_key in {member.trees for member in members} - {None}}
    packages = kaggle_wheels(_has_trees(members)) if wheels else []
    with staged_folder(out) as draft:
        manifest_sha256 = _write_dataset(draft / DATASET_FOLDER, models, packages)
        write_text(draft / NOTEBOOK_FILE, _notebook(post, members, data, manifest_sha256))
        record = BuildRecord(
            **post.post_values(),
            competition=data.competition,
            classes=data.classes,
            members=members,
            manifest_sha256=manifest_sha256,
            has_wheels=wheels,
            spans_datasets=True,
            takes_signs=True,
            plan=relative_path(plan_path, out),
            data=relative_path(data.root, out),
            sources=_sources(post, members, data),
        )
        write_json(draft / BUILD_FILE, record)
    return open_build(out)


def fresh_build(plan_path: Path, data: DataFolder, out: Path, wheels: bool) -> Build:
    """The build in `out`, made again first if the plan, a run, the classes or the kit has changed."""
    with exclusively(f"building {out.resolve()}"):
        if is_build(out):
            build, (_, members, post) = open_build(out), _resolve(plan_path, data)
            is_current = build.record.sources == _sources(post, members, data)
            if is_current and (build.record.has_wheels or not wheels):
                return build
            wheels = wheels or build.record.has_wheels
        log.info("%s is missing or stale; building it from %s", out, plan_path)
        return make_build(plan_path, data, out, wheels)


def _require_replaceable(out: Path) -> None:
    own = BUILD_CONTENTS if is_build(out) else ()
    for path in [out] if out.is_file() else out.rglob("*"):
        if path.is_file() and not any(fnmatch(path.relative_to(out).as_posix(), name) for name in (*own, "*.DS_Store")):
            raise InputError(f"{path}: not part of a build, and building would remove it. Move it, or change --out.")


def _resolve(plan_path: Path, data: DataFolder) -> tuple[list[tuple[Run, Precision]], list[BuiltMember], ResolvedPost]:
    """The plan's runs with their precisions, their models, and what follows the blend.

    The guard gives up the last model first, so further folds follow every run's first, and shifted passes follow those.
    """
    entries = (plan := read_plan(plan_path)).members
    runs, ranked = open_members(plan, data.classes, plan_path), []
    for entry, run, auc in zip(entries, runs, comparable_aucs(runs), strict=True):
        keys = list(zip(model_keys(run, data, entry.precision), model_keys(run, data, "f32"), strict=True))
        for fold, shifted, weight in entry.passes(run):
            key, original = keys[fold]
            member = BuiltMember(
                run=run.folder.resolve().name,
                model=key,
                weight=weight,
                original=None if key == original else original,
                shifted=shifted,
                trees=run.trees_key if entry.rescored else None,
                run_id=run.id,
                setting=run.setting,
            )
            standing = (-entry.weight, -(auc or 0)) if plan.guard_order == "weight" else ()
            ranked.append(((shifted, fold, standing), member))
    members = [member for _, member in sorted(ranked, key=itemgetter(0))]
    precisions = [(run, entry.precision) for run, entry in zip(runs, entries, strict=True)]
    return precisions, members, resolve_post(plan, data, plan_path)


def _export(run: Run, precision: Precision, data: DataFolder, plan_path: Path) -> list[Path]:
    """A plan can be edited, so INT8 meets the gate here too. Its original goes with it, for the commit run."""
    if precision == "f32":
        return export_run(run, data, "f32")
    try:
        pass_gate(run, data)
    except Int8Refused as error:
        raise KitError(f'{plan_path}: {run.folder} cannot run in INT8: {error}. Set its precision to "f32".') from error
    return export_run(run, data, "f32") + export_run(run, data, "int8")


def _write_dataset(dataset: Path, models: set[Path], wheels: Sequence[Path]) -> str:
    """Return the manifest's hash. Models go in a sub-folder, since Kaggle allows 50 files at the top."""
    for model in models:
        copy_files(model.iterdir(), dataset / MODELS_FOLDER / model.name)
    copy_files(wheels, dataset)
    files = {path.relative_to(dataset).as_posix(): file_sha256(path) for path in dataset.rglob("*") if path.is_file()}
    write_text(dataset / MANIFEST_FILE, json.dumps({"format": 1, "files": files}, indent=2, sort_keys=True))
    return file_sha256(dataset / MANIFEST_FILE)


def _has_trees(members: Sequence[BuiltMember]) -> bool:
    return any(member.trees for member in members)


def _notebook(post: ResolvedPost, members: Sequence[BuiltMember], data: DataFolder, manifest_sha256: str) -> str:
    values = {
        "members": [member.model_dump() for member in members],
        "post": post.post_values(),
        "manifest_sha256": manifest_sha256,
        "packages": kaggle_machine().packages(_has_trees(members)),
        "competition": data.competition.model_dump(),
        "classes": data.classes,
    }
    return render_notebook(values)


def _sources(post: ResolvedPost, members: Sequence[BuiltMember], data: DataFolder) -> str:
    """Not the calibration audio: one file more or less must not make a new build, and so a second submission."""
    members = [m.model_copy(update={"model": int8_method()}) if m.original else m for m in members]
    return fingerprint(_notebook(post, members, data, manifest_sha256=""), kaggle_machine().model_dump())
