"""Stage 1 of the 2021 method: a model that tells a call from none, and its verdict on each training window.

It is kept in the cache, so that runs share it and a stopped one goes on with it.
"""

import json
import logging
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from accelerate import Accelerator

from kit.data.crops import CropReader
from kit.data.documents import Artefact, fingerprint, write_text
from kit.data.nocall import BIRD
from kit.data.recording import Recording
from kit.data.resources import cache_folder, file_stamp
from kit.data.staging import exclusively
from kit.runtime.ensemble import Member
from kit.train.fold import train_model
from kit.train.model import TileModel, load_model
from kit.train.recipe import Recipe
from kit.train.samples import Samples
from kit.train.settings import AugmentSettings, DataSettings, ModelSettings, TrainSettings
from kit.train.validation import score_windows

log = logging.getLogger(__name__)

EPOCH_STEPS = 24  # about, so that a small folder is learnt too
SAVED_TOGETHER = 1000  # recordings' verdicts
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


class Calls(Artefact):
    accuracy: float | None  # on held-out clips, which also chose the epoch
    chances: list[list[float]]  # for each of the run's recordings in turn, and each of its windows


def detect_calls(
    recordings: Sequence[Recording], clips: Sequence[Recording], recipe: Recipe, accelerator: Accelerator
) -> Calls:
    own, stamps = detector_recipe(recipe, len(clips)), [(file_stamp(clip.path), clip.primary) for clip in clips]
    folder, chances = cache_folder() / "detectors" / fingerprint(own.deciding_values(), stamps), []
    with exclusively(f"training the call detector {folder.name}"):
        models, accuracy = _train_detectors(clips, own, accelerator, folder)
        bird_share = fmean(bool(clip.primary) for clip in clips)
        by_chance = max(bird_share, 1 - bird_share) + 2 * math.sqrt(bird_share * (1 - bird_share) / len(clips))
        if accuracy is not None and accuracy <= by_chance:
            log.warning("The call detector is not clearly better than a constant answer, so it softens no targets")
            return Calls(accuracy=accuracy, chances=[[] for _ in recordings])
        members = [model.as_member() for model in models]
        for first in range(0, len(recordings), SAVED_TOGETHER):
            log.info("Looking for calls, from recording %d of %d", first + 1, len(recordings))
            chances += _chances(members, recordings[first : first + SAVED_TOGETHER], folder)
    return Calls(accuracy=accuracy, chances=chances)


def _chances(members: Sequence[Member], recordings: Sequence[Recording], folder: Path) -> list[list[float]]:
    key = fingerprint([(file_stamp(each.path), each.heard_windows(JUDGED_WINDOWS)) for each in recordings])
    if not (stored := folder / f"calls-{key}.json").is_file():
        scored = score_windows(members, recordings, JUDGED_WINDOWS)
        found = {recording: scores_wc[:, 0].astype(float).round(4).tolist() for recording, scores_wc in scored}
        write_text(stored, json.dumps([found.get(recording, []) for recording in recordings]))
    return json.loads(stored.read_bytes())


def _train_detectors(
    clips: Sequence[Recording], recipe: Recipe, accelerator: Accelerator, folder: Path
) -> tuple[list[TileModel], float | None]:
    """Each fold keeps its most accurate epoch. A single model has nothing held out, and keeps its last."""
    reader, labels, models, accuracies = CropReader(clips, recipe.data.cache_mb), [c.primary for c in clips], [], []
    splits = [(range(len(clips)), range(0))]
    if recipe.train.folds > 1:
        from sklearn.model_selection import StratifiedKFold

        splits = list(StratifiedKFold(recipe.train.folds, shuffle=True, random_state=42).split(labels, labels))
    for fold, (trained, held_out) in enumerate(splits):
        judge = partial(_accuracy, [clips[index] for index in held_out]) if len(held_out) else None
        if not (path := folder / f"model-{fold}.safetensors").exists():
            log.info("Call detector %d of %d: %d clips", fold + 1, len(splits), len(trained))
            samples = Samples([clips[index] for index in trained], [BIRD], reader, recipe, fold)
            train_model(samples, [], accelerator, path, judge, is_shared=False)
        models.append(load_model(path, recipe, 1).to(accelerator.device))
        accuracies += [judge(models[-1])] if judge else []
    return models, float(np.mean(accuracies)) if accuracies else None


def _accuracy(clips: Sequence[Recording], model: TileModel) -> float:
    scored = score_windows([model.as_member()], clips, windows=1, shown=False)
    return float(np.mean([(scores_wc[0, 0] > 0.5) == bool(clip.primary) for clip, scores_wc in scored]))
