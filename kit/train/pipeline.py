"""From a recipe and a competition folder to a finished run."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from accelerate import Accelerator

from kit.data.crops import CropReader
from kit.data.documents import read_json, write_json, write_text
from kit.data.folder import DataFolder, LabelledSoundscapes
from kit.data.folds import assign_folds
from kit.data.progress import track
from kit.runtime.ensemble import FileScores, Member, score_files
from kit.runtime.files import file_sha256
from kit.runtime.rows import score_alone, score_table, write_table
from kit.runtime.trees import TREES_FILE, Rescorer
from kit.train.curves import Curves, draw_curves
from kit.train.detector import Calls, detect_calls
from kit.train.fold import train_model
from kit.train.loop import make_accelerator
from kit.train.material import Material, gather_material
from kit.train.model import TileModel, load_model
from kit.train.recipe import Recipe
from kit.train.run import (
    CALLS_FILE,
    FIRST_FOLD_FILE,
    FOLDS_FILE,
    OUT_OF_FOLD_FILE,
    RESCORED_FILE,
    RUN_FILE,
    SOUNDSCAPES_FILE,
    Metrics,
    Run,
    RunRecord,
    begun_inputs,
    require_trainable,
    training_in,
)
from kit.train.samples import Samples
from kit.train.validation import climb_ladder, held_out_metrics, score_recordings, soundscape_auc, soundscape_score

log = logging.getLogger(__name__)

RECORDED_PACKAGES = ("birdclef-kit", "torch", "timm", "numpy")


def train_run(recipe: Recipe, data: DataFolder, out: Path) -> Run:
    """Train one model, or one for each fold, going on from whatever an earlier attempt left in `out`."""
    require_trainable(out)
    return train_on(gather_material(recipe, data), out)


def train_on(material: Material, out: Path) -> Run:
    material = _as_begun(material, begun_inputs(out))
    recipe, classes, labelled = material.recipe, material.data.classes, material.data.labelled_soundscapes()
    weights_paths = [out / f"model-{fold}.safetensors" for fold in range(recipe.train.folds)]
    if recipe.rescore.enabled:  # so that other recipes need no LightGBM, and this one fails before it trains
        from kit.train.rescoring import fit_trees
    accelerator = make_accelerator(recipe.train)
    log.info(
        "Training %s (%s, mixed precision: %s)", recipe.model.backbone, accelerator.device, accelerator.mixed_precision
    )

    with training_in(out, recipe, material.inputs):
        material, accuracy = _with_calls(material, accelerator, out / CALLS_FILE)
        for fold, weights_path in enumerate(weights_paths):
            if not weights_path.exists():
                _train_fold(material, fold, labelled, accelerator, weights_path)
            (out / f"checkpoint-{fold}.safetensors").unlink(missing_ok=True)

        models = [load_model(path, recipe, len(classes)).to(accelerator.device) for path in weights_paths]
        members = [Member(recipe.mel, each.encode, each.classify) for each in models]
        paths = labelled.paths if labelled else []
        files, rescored = list(track(score_files(paths, members), "Validating", len(paths))), None
        if recipe.rescore.enabled:
            write_text(out / TREES_FILE, json.dumps(card := fit_trees(members, material, labelled, files)))
            rescored = Rescorer(card, classes).apply(files, range(len(members)))
        metrics = _on_soundscapes(members, files, rescored, material.data, labelled, out) if labelled else {}
        metrics |= _out_of_fold(members, material, out) if len(members) > 1 else {}
        filenames = pd.Index([recording.filename for recording in material.recordings], name="filename")
        write_table(pd.DataFrame({"fold": material.folds}, filenames), out / FOLDS_FILE)
        draw_curves(out)
        record = RunRecord(
            competition=material.data.competition.slug,
            recipe=recipe,
            classes=classes,
            weights={path.name: file_sha256(path) for path in weights_paths},
            trees=file_sha256(out / TREES_FILE) if recipe.rescore.enabled else None,
            metrics=Metrics(**metrics, detector_accuracy=accuracy),
            mixed_precision=accelerator.mixed_precision,
            versions={name: version(name) for name in RECORDED_PACKAGES},
        )
        write_json(out / RUN_FILE, record)
    return Run(out, record)


def _with_calls(material: Material, accelerator: Accelerator, path: Path) -> tuple[Material, float | None]:
    """And the detector's accuracy. Its verdicts stay with the run, so every fold gets the same ones on any machine."""
    if not material.clips:
        return material, None
    if not (path.is_file() and begun_inputs(path.parent)):
        write_json(path, detect_calls(material.recordings, material.clips, material.recipe, accelerator))
    pairs = zip(material.recordings, (calls := read_json(Calls, path)).chances, strict=True)
    return replace(material, recordings=[replace(each, calls=tuple(own)) for each, own in pairs]), calls.accuracy


def _train_fold(
    material: Material, fold: int, labelled: LabelledSoundscapes | None, accelerator: Accelerator, path: Path
) -> None:
    recipe, classes = material.recipe, material.data.classes
    recordings = material.training_part(fold)
    log.info("Model %d of %d: %d recordings", fold + 1, recipe.train.folds, len(recordings))
    reader = CropReader([*material.noises, *recordings], recipe.data.cache_mb)
    samples = Samples(recordings, classes, reader, recipe, fold, material.noises)
    curves = Curves(path.parent, fold, recipe, classes, labelled, material.held_out(fold))

    def on_soundscapes(labelled: LabelledSoundscapes, model: TileModel) -> float:
        table = score_alone(Member(recipe.mel, model.encode, model.classify), labelled.paths, classes)
        return soundscape_score(table, labelled, material.data.competition)

    judge = partial(on_soundscapes, labelled) if labelled and recipe.train.best_epoch else None
    train_model(samples, material.backgrounds, accelerator, path, judge, curves.add)


def _as_begun(material: Material, inputs: str | None) -> Material:
    """A run that was begun before 0.3.0 keeps its folds, which took no account of duplicates."""
    if inputs in (None, material.inputs):
        return material
    earlier = replace(material, folds=assign_folds(material.recordings, material.recipe.train.folds).tolist())
    return earlier if earlier.inputs == inputs else material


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
