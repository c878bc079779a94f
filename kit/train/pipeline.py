"""From a recipe and a competition folder to a finished run. Of several processes, only the first writes."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from accelerate import Accelerator

from kit.data.crops import CropReader
from kit.data.documents import read_json, write_json
from kit.data.folder import DataFolder
from kit.data.folds import assign_folds
from kit.data.soundscapes import LabelledSoundscapes
from kit.runtime.errors import InputError
from kit.runtime.rows import score_alone
from kit.train.curves import Curves
from kit.train.detector import Calls, detect_calls
from kit.train.devices import make_accelerator, scale_restored
from kit.train.finish import finish_run
from kit.train.fold import beside, train_model
from kit.train.material import Material, gather_material
from kit.train.model import TileModel
from kit.train.recipe import Recipe
from kit.train.run import CALLS_FILE, Run, open_run
from kit.train.samples import Samples
from kit.train.teachers import Teachers
from kit.train.unfinished import begun_inputs, begun_without, require_trainable, training_in
from kit.train.validation import soundscape_score

log = logging.getLogger(__name__)


def train_run(recipe: Recipe, data: DataFolder, out: Path) -> Run:
    """Train one model, or one for each fold, going on from whatever an earlier attempt left in `out`."""
    require_trainable(out)
    return train_on(gather_material(recipe, data), out)


def train_on(material: Material, out: Path) -> Run:
    recipe = (material := _as_begun(material, out)).recipe
    weights_paths = [out / f"model-{fold}.safetensors" for fold in range(recipe.train.folds)]
    if recipe.rescore.enabled:  # other recipes need no LightGBM, and this one should fail before it trains
        import_module("kit.train.rescoring")
        if recipe.train.init and not all(map(material.held_out, range(recipe.train.folds))):
            raise InputError(
                f"{recipe.train.init}: was trained on the recordings that the trees would learn from. Start from a run "
                "with the same folds, or set rescore.enabled to false."
            )
    accelerator = make_accelerator(recipe.train)
    devices = f"{accelerator.num_processes} x " * (accelerator.num_processes > 1) + accelerator.device.type
    log.info("Training %s (%s, mixed precision: %s)", recipe.model.backbone, devices, accelerator.mixed_precision)

    with training_in(out, recipe, material.inputs, material.skipped) if accelerator.is_main_process else nullcontext():
        with accelerator.main_process_first():
            material, accuracy = _with_calls(material, accelerator, out / CALLS_FILE)
            teachers = material.lessons.teachers(material.recordings)
            untrained = [fold for fold, path in enumerate(weights_paths) if not path.exists()]
        for fold in untrained:
            _train_fold(material, fold, teachers, accelerator, weights_paths[fold])
        if accelerator.is_main_process:
            for path in weights_paths:  # a kill just after the weights were saved leaves their checkpoint
                beside(path, "checkpoint").unlink(missing_ok=True)
            finish_run(material, weights_paths, accelerator, accuracy, out)
    accelerator.wait_for_everyone()
    return open_run(out)


def _with_calls(material: Material, accelerator: Accelerator, path: Path) -> tuple[Material, float | None]:
    """And the detector's accuracy. Its verdicts stay with the run, so every fold gets the same ones on any machine."""
    if not material.clips:
        return material, None
    if accelerator.is_main_process and not (path.is_file() and begun_inputs(path.parent)):
        with scale_restored(accelerator):
            write_json(path, detect_calls(material.recordings, material.clips, material.recipe, accelerator))
    pairs = zip(material.recordings, (calls := read_json(Calls, path)).chances, strict=True)
    return replace(material, recordings=[replace(each, calls=tuple(own)) for each, own in pairs]), calls.accuracy


def _train_fold(material: Material, fold: int, teachers: Teachers, accelerator: Accelerator, path: Path) -> None:
    recipe, classes, lessons = material.recipe, material.data.classes, material.lessons
    recordings, labelled = material.training_part(fold), lessons.validation
    log.info("Model %d of %d: %d recordings", fold + 1, recipe.train.folds, len(recordings))
    reader = CropReader([*material.noises, *recordings, *lessons.soundscapes], recipe.data.cache_mb)
    samples = Samples(recordings, classes, reader, recipe, fold, material.noises, lessons.windows, teachers)
    curves = Curves(path.parent, fold, recipe, classes, labelled, material.held_out(fold))

    def on_soundscapes(labelled: LabelledSoundscapes, model: TileModel) -> float:
        table = score_alone(model.as_member(), labelled.paths, classes)
        return soundscape_score(table, labelled, material.data.competition)

    judge = partial(on_soundscapes, labelled) if labelled and recipe.train.best_epoch else None
    train_model(samples, material.backgrounds, accelerator, path, judge, curves.add, lessons.start)


def _as_begun(material: Material, out: Path) -> Material:
    """An unfinished run goes on without the recordings that it skipped, though they have been mended since.

    One from before 0.6.0 keeps its damaged recordings, and from before 0.3.0, folds that ignore duplicates.
    """
    if (inputs := begun_inputs(out)) in (None, material.inputs):
        return material
    gather = partial(gather_material, material.recipe, material.data, without=begun_without(out))
    if begun_without(out) - material.skipped and (unmended := gather()).inputs == inputs:
        return unmended
    earlier = gather(by_header=True)
    earliest = replace(earlier, folds=assign_folds(earlier.recordings, earlier.recipe.train.folds).tolist())
    return next((each for each in (earlier, earliest) if each.inputs == inputs), material)
