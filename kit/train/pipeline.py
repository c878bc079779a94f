"""From a recipe and a competition folder to a finished run."""

import logging
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import torch

from kit.data.crops import CropReader
from kit.data.documents import fingerprint, write_json
from kit.data.folder import DataFolder
from kit.data.folds import NEVER_HELD_OUT, assign_folds
from kit.data.metadata import Recording, read_catalogue
from kit.data.weights import weighted_recordings
from kit.runtime.ensemble import Member
from kit.runtime.errors import InputError
from kit.runtime.files import file_sha256
from kit.runtime.rows import write_table
from kit.train.checkpoint import save_tensors
from kit.train.loop import fit, make_accelerator
from kit.train.model import TileModel, load_model
from kit.train.recipe import Recipe
from kit.train.run import RUN_FILE, Metrics, Run, RunRecord, require_trainable, training_in
from kit.train.samples import Samples
from kit.train.validation import validate_on_soundscapes, validate_out_of_fold

log = logging.getLogger(__name__)

RECORDED_PACKAGES = ("birdclef-kit", "torch", "timm", "numpy")
PROBLEMS_SHOWN = 10


def train_run(recipe: Recipe, data: DataFolder, out: Path) -> Run:
    """Train one model, or one for each fold, going on from whatever an earlier attempt left in `out`."""
    require_trainable(out)
    classes, labelled = data.classes, data.labelled_soundscapes()
    recordings = _usable_recordings(recipe, data)
    folded = list(zip(recordings, assign_folds(recordings, recipe.train.folds).tolist(), strict=True))
    inputs = [(r.filename, r.primary, r.secondary, r.samples, r.weight, fold) for r, fold in folded]
    weights_paths = [out / f"model-{fold}.safetensors" for fold in range(recipe.train.folds)]
    accelerator = make_accelerator(recipe.train)
    log.info(
        "Training %s on %d recordings of %d classes (%s, mixed precision: %s)",
        *(recipe.model.backbone, len(recordings), len(classes), accelerator.device, accelerator.mixed_precision),
    )

    with training_in(out, recipe, fingerprint(recipe.deciding_values(), classes, inputs)):
        reader = CropReader(recordings, recipe.mel, recipe.data.cache_mb)
        for fold, weights_path in enumerate(weights_paths):
            checkpoint = out / f"checkpoint-{fold}.safetensors"
            if not weights_path.exists():
                if recipe.train.folds > 1:
                    log.info("Fold %d of %d", fold + 1, recipe.train.folds)
                samples = Samples([r for r, held_by in folded if held_by != fold], classes, reader, recipe, fold)
                torch.manual_seed(samples.seed_for(0))
                model = TileModel(recipe.model, recipe.mel, len(classes))
                fit(model, samples, recipe.train, accelerator, checkpoint)
                save_tensors(weights_path, model.state_dict())
            checkpoint.unlink(missing_ok=True)

        models = [load_model(path, recipe, len(classes)).to(accelerator.device) for path in weights_paths]
        members = [Member(recipe.mel, model.encode, model.classify) for model in models]
        metrics = {}
        if labelled:
            metrics["soundscape_auc"] = validate_on_soundscapes(members, labelled, classes, out / "soundscapes.csv")
        if held_out := [(r, members[fold]) for r, fold in folded if fold != NEVER_HELD_OUT]:
            metrics["out_of_fold_auc"] = validate_out_of_fold(held_out, classes, out / "out_of_fold.csv")
        folds = pd.DataFrame([(r.filename, fold) for r, fold in folded], columns=["filename", "fold"])
        write_table(folds.set_index("filename"), out / "folds.csv")
        record = RunRecord(
            competition=data.competition.slug,
            recipe=recipe,
            classes=classes,
            weights={path.name: file_sha256(path) for path in weights_paths},
            metrics=Metrics(**metrics),
            mixed_precision=accelerator.mixed_precision,
            versions={name: version(name) for name in RECORDED_PACKAGES},
        )
        write_json(out / RUN_FILE, record)
    return Run(out, record)


def _usable_recordings(recipe: Recipe, data: DataFolder) -> list[Recording]:
    catalogue = read_catalogue(data)
    for problem in catalogue.problems[:PROBLEMS_SHOWN]:
        log.warning("Skipping %s", problem)
    if len(catalogue.problems) > PROBLEMS_SHOWN:
        log.warning("Skipping %d recordings in all; `birdclef check` lists them", len(catalogue.problems))
    if recordings := weighted_recordings(catalogue, recipe.data.weights):
        return recordings
    raise InputError(f"{data.root}: no usable recording with a weight above 0. Run `birdclef check` on it.")
