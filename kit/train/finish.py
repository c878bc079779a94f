"""Validating a run's models, and writing its record."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from accelerate import Accelerator

from kit.data.documents import write_json, write_text
from kit.data.folder import DataFolder
from kit.data.progress import track
from kit.data.soundscapes import LabelledSoundscapes
from kit.runtime.ensemble import FileScores, Member, score_files
from kit.runtime.files import file_sha256
from kit.runtime.rows import score_table, write_table
from kit.runtime.trees import TREES_FILE, Rescorer
from kit.train.curves import draw_curves
from kit.train.material import Material
from kit.train.model import load_model
from kit.train.run import (
    FIRST_FOLD_FILE,
    FOLDS_FILE,
    OUT_OF_FOLD_FILE,
    RESCORED_FILE,
    RUN_FILE,
    SOUNDSCAPES_FILE,
    Metrics,
    RunRecord,
)
from kit.train.validation import climb_ladder, held_out_metrics, score_recordings, soundscape_auc

log = logging.getLogger(__name__)

RECORDED_PACKAGES = ("birdclef-kit", "torch", "timm", "numpy")


def finish_run(
    material: Material, weights_paths: Sequence[Path], accelerator: Accelerator, accuracy: float | None, out: Path
) -> None:
    """`accuracy` is the call detector's."""
    recipe, classes, labelled = material.recipe, material.data.classes, material.lessons.validation
    models = [load_model(path, recipe, len(classes)).to(accelerator.device) for path in weights_paths]
    members = [each.as_member() for each in models]
    paths = labelled.paths if labelled else []
    files, rescored = list(track(score_files(paths, members), "Validating", len(paths))), None
    if recipe.rescore.enabled:
        from kit.train.rescoring import fit_trees

        write_text(out / TREES_FILE, json.dumps(card := fit_trees(members, material, labelled, files)))
        rescored = Rescorer(card, classes).apply(files, range(len(members)))
    metrics = _on_soundscapes(members, files, rescored, material.data, labelled, out) if labelled else {}
    metrics |= _out_of_fold(members, material, out) if len(members) > 1 else {}
    filenames = pd.Index([recording.filename for recording in material.recordings], name="filename")
    write_table(pd.DataFrame({"fold": material.judged_folds}, filenames), out / FOLDS_FILE)
    draw_curves(out)
    record = RunRecord(
        competition=material.data.competition.slug,
        recipe=recipe,
        classes=classes,
        weights={path.name: file_sha256(path) for path in weights_paths},
        trees=file_sha256(out / TREES_FILE) if recipe.rescore.enabled else None,
        trained_soundscapes=sorted(material.lessons.trained_stems),
        metrics=Metrics(**metrics, detector_accuracy=accuracy),
        mixed_precision=accelerator.mixed_precision,
        versions={name: version(name) for name in RECORDED_PACKAGES},
    )
    write_json(out / RUN_FILE, record)


def _on_soundscapes(
    members: Sequence[Member],
    files: Sequence[FileScores],
    rescored: Sequence[FileScores] | None,
    data: DataFolder,
    labelled: LabelledSoundscapes,
    out: Path,
) -> dict[str, Any]:
    """The metrics of the folds' mean, before and after any trees. The scores are kept."""

    def kept(scored: Iterable[FileScores], name: str) -> pd.DataFrame:
        write_table(table := score_table(scored, members, data.classes), out / name)
        return table

    table, after_trees = kept(files, SOUNDSCAPES_FILE), kept(rescored, RESCORED_FILE) if rescored else None
    if len(members) > 1:
        kept((replace(file, scores={0: file.scores[0]}) for file in files if 0 in file.scores), FIRST_FOLD_FILE)
    if (unscored := labelled.truth.index.difference(table.index)).size:
        log.warning("%d labelled windows have no readable audio, such as %s", unscored.size, unscored[0])
    return {
        "soundscape_auc": soundscape_auc(table, labelled),
        "rescored_auc": None if after_trees is None else soundscape_auc(after_trees, labelled),
        "ladder": climb_ladder(table, after_trees, labelled) if data.competition.names_birds and len(table) else [],
    }


def _out_of_fold(members: Sequence[Member], material: Material, out: Path) -> dict[str, Any]:
    """The metrics of each fold on its held-out recordings. The scores are kept."""
    parts = (track(material.held_out(fold), "Scoring held-out recordings") for fold in range(len(members)))
    table = pd.concat(
        score_recordings(each, part, material.data.classes) for each, part in zip(members, parts, strict=True)
    )
    write_table(table, out / OUT_OF_FOLD_FILE)
    return held_out_metrics(table, material.recordings)
