"""From a recipe and a competition folder to a finished run."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import torch
from accelerate import Accelerator

from kit.data.crops import CropReader
from kit.data.documents import write_json
from kit.data.folder import DataFolder, LabelledSoundscapes
from kit.data.folds import assign_folds
from kit.data.progress import track
from kit.runtime.ensemble import Member, score_files
from kit.runtime.files import file_sha256
from kit.runtime.rows import score_table, write_table
from kit.train.augment import Augmenter
from kit.train.checkpoint import save_tensors
from kit.train.curves import Curves, draw_curves
from kit.train.loop import fit, make_accelerator
from kit.train.material import Material, gather_material
from kit.train.model import TileModel, load_model
from kit.train.recipe import Recipe
from kit.train.run import (
    FIRST_FOLD_FILE,
    FOLDS_FILE,
    OUT_OF_FOLD_FILE,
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
from kit.train.validation import held_out_metrics, score_recordings, soundscape_auc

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
    accelerator = make_accelerator(recipe.train)
    log.info(
        "Training %s (%s, mixed precision: %s)", recipe.model.backbone, accelerator.device, accelerator.mixed_precision
    )

    with training_in(out, recipe, material.inputs):
        for fold, weights_path in enumerate(weights_paths):
            checkpoint = out / f"checkpoint-{fold}.safetensors"
            if not weights_path.exists():
                save_tensors(weights_path, _train_fold(material, fold, labelled, accelerator, checkpoint).state_dict())
            checkpoint.unlink(missing_ok=True)

        models = [load_model(path, recipe, len(classes)).to(accelerator.device) for path in weights_paths]
        metrics = _validate(
            [Member(recipe.mel, each.encode, each.classify) for each in models], material, labelled, out
        )
        filenames = pd.Index([recording.filename for recording in material.recordings], name="filename")
        write_table(pd.DataFrame({"fold": material.folds}, filenames), out / FOLDS_FILE)
        draw_curves(out)
        record = RunRecord(
            competition=material.data.competition.slug,
            recipe=recipe,
            classes=classes,
            weights={path.name: file_sha256(path) for path in weights_paths},
            metrics=metrics,
            mixed_precision=accelerator.mixed_precision,
            versions={name: version(name) for name in RECORDED_PACKAGES},
        )
        write_json(out / RUN_FILE, record)
    return Run(out, record)


def _train_fold(
    material: Material, fold: int, labelled: LabelledSoundscapes | None, accelerator: Accelerator, checkpoint: Path
) -> TileModel:
    recipe, classes = material.recipe, material.data.classes
    recordings = material.training_part(fold)
    log.info("Model %d of %d: %d recordings", fold + 1, recipe.train.folds, len(recordings))
    reader = CropReader([*material.noises, *recordings], recipe.data.cache_mb)
    samples = Samples(recordings, classes, reader, recipe, fold, material.noises)
    torch.manual_seed(samples.seed_for(0))
    model = TileModel(recipe.model, recipe.mel, len(classes))
    augmenter = Augmenter(recipe, material.backgrounds, accelerator.device)
    curves = Curves(checkpoint.parent, fold, recipe, model, classes, labelled, material.held_out(fold))
    fit(model, samples, augmenter, accelerator, checkpoint, curves.add)
    return model


def _as_begun(material: Material, inputs: str | None) -> Material:
    """A run that was begun before 0.3.0 keeps its folds, which took no account of duplicates."""
    if inputs in (None, material.inputs):
        return material
    earlier = replace(material, folds=assign_folds(material.recordings, material.recipe.train.folds).tolist())
    return earlier if earlier.inputs == inputs else material


def _validate(
    members: Sequence[Member], material: Material, labelled: LabelledSoundscapes | None, out: Path
) -> Metrics:
    """The folds' mean on the labelled soundscapes, and each fold on its held-out recordings. The scores are kept."""
    classes, metrics = material.data.classes, {}
    if labelled:
        files = list(track(score_files(labelled.paths, members), "Validating", len(labelled.paths)))
        write_table(table := score_table(files, members, classes), out / SOUNDSCAPES_FILE)
        if len(members) > 1:
            first = (replace(file, scores={0: file.scores[0]}) for file in files if 0 in file.scores)
            write_table(score_table(first, members, classes), out / FIRST_FOLD_FILE)
        if (unscored := labelled.truth.index.difference(table.index)).size:
            log.warning("%d labelled windows have no readable audio, such as %s", unscored.size, unscored[0])
        metrics["soundscape_auc"] = soundscape_auc(table, labelled)
    if len(members) > 1:
        parts = (track(material.held_out(fold), "Scoring held-out recordings") for fold in range(len(members)))
        table = pd.concat(score_recordings(member, part, classes) for member, part in zip(members, parts, strict=True))
        write_table(table, out / OUT_OF_FOLD_FILE)
        metrics |= held_out_metrics(table, material.recordings)
    return Metrics(**metrics)
