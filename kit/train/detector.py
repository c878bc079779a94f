"""Stage 1 of the 2021 method: a model that tells a call from none, and its verdict on each training window.

It is kept in the cache, so that runs share it and a stopped one goes on with it.
"""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from accelerate import Accelerator
from sklearn.model_selection import StratifiedKFold

from kit.data.crops import CropReader
from kit.data.documents import fingerprint, write_text
from kit.data.nocall import BIRD
from kit.data.recording import Recording
from kit.data.resources import cache_folder, file_stamp
from kit.data.staging import exclusively
from kit.runtime.ensemble import Member
from kit.train.fold import train_model
from kit.train.model import TileModel, load_model
from kit.train.recipe import AugmentSettings, DataSettings, ModelSettings, Recipe, TrainSettings
from kit.train.samples import Samples
from kit.train.validation import score_windows

log = logging.getLogger(__name__)

EPOCH_STEPS = 24  # about, so that a small folder is learnt too
JUDGED_WINDOWS = 120  # of a recording; the rest get the mean of these


def detector_recipe(recipe: Recipe, clips: int) -> Recipe:
    """It hears the species model's spectrogram, and has as many folds."""
    own, train = recipe.nocall, recipe.train
    return Recipe(
        model=ModelSettings(backbone=own.backbone, pretrained=recipe.model.pretrained, foreground=False),
        mel=recipe.mel,
        data=DataSettings(length="first", class_balance=0, cache_mb=recipe.data.cache_mb),
        augment=AugmentSettings(mix=[], gain_db=0, stretch=0, shift_mels=0, splice=0, flip=0.5),
        train=TrainSettings(
            epochs=min(own.epochs, train.epochs),
            batch_size=min(32, max(4, clips // EPOCH_STEPS)),
            optimizer="adam",
            lr=own.lr,
            relative_lr=True,
            weight_decay=1e-6,
            warmup=0,
            positive_weight=1,
            folds=train.folds,
            mixed_precision=train.mixed_precision,
        ),
    )


def with_calls(
    recordings: Sequence[Recording], clips: Sequence[Recording], recipe: Recipe, accelerator: Accelerator
) -> tuple[list[Recording], float | None]:
    """The recordings with each window's chance of a call, and the detector's accuracy out of fold."""
    own = detector_recipe(recipe, len(clips))
    folder = (
        cache_folder()
        / "detectors"
        / fingerprint(own.deciding_values(), [(file_stamp(c.path), c.primary) for c in clips])
    )
    wanted = [(file_stamp(recording.path), recording.heard_windows(JUDGED_WINDOWS)) for recording in recordings]
    with exclusively(f"training the call detector {folder.name}"):
        if not (stored := folder / f"calls-{fingerprint(wanted)}.json").is_file():
            models, accuracy = _train_detectors(clips, own, accelerator, folder)
            log.info("Looking for calls in %d recordings", len(recordings))
            members = [Member(own.mel, model.encode, model.classify) for model in models]
            calls = {r: w[:, 0].round(4).tolist() for r, w in score_windows(members, recordings, JUDGED_WINDOWS)}
            write_text(stored, json.dumps({"accuracy": accuracy, "calls": [calls.get(r, []) for r in recordings]}))
    found, bird_share = json.loads(stored.read_bytes()), np.mean([bool(clip.primary) for clip in clips])
    if found["accuracy"] is not None and found["accuracy"] <= max(bird_share, 1 - bird_share):
        log.warning("The call detector does no better than a constant answer, so it softens no targets")
        return list(recordings), found["accuracy"]
    return [replace(r, calls=tuple(calls)) for r, calls in zip(recordings, found["calls"], strict=True)], found[
        "accuracy"
    ]


def _train_detectors(
    clips: Sequence[Recording], recipe: Recipe, accelerator: Accelerator, folder: Path
) -> tuple[list[TileModel], float | None]:
    """Each fold keeps its most accurate epoch. A single model has nothing held out, and keeps its last."""
    reader, labels, models, accuracies = CropReader(clips, recipe.data.cache_mb), [c.primary for c in clips], [], []
    splits = [(range(len(clips)), range(0))]
    if recipe.train.folds > 1:
        splits = list(StratifiedKFold(recipe.train.folds, shuffle=True, random_state=42).split(labels, labels))
    for fold, (trained, held_out) in enumerate(splits):
        judge = partial(_accuracy, [clips[index] for index in held_out], recipe) if len(held_out) else None
        if not (path := folder / f"model-{fold}.safetensors").exists():
            log.info("Call detector %d of %d: %d clips", fold + 1, len(splits), len(trained))
            samples = Samples([clips[index] for index in trained], [BIRD], reader, recipe, fold)
            train_model(samples, [], accelerator, path, judge)
        models.append(load_model(path, recipe, 1).to(accelerator.device))
        accuracies += [judge(models[-1])] if judge else []
    return models, float(np.mean(accuracies)) if accuracies else None


def _accuracy(clips: Sequence[Recording], recipe: Recipe, model: TileModel) -> float:
    scored = score_windows([Member(recipe.mel, model.encode, model.classify)], clips, windows=1, shown=False)
    return float(np.mean([(scores_wc[0, 0] > 0.5) == bool(clip.primary) for clip, scores_wc in scored]))
