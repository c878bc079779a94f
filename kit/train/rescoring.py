"""Stage 3 of the 2021 method: trees that accept or reject each window's likeliest species.

They learn from out-of-fold scores alone. Axes: w windows, c classes, r rows of the table.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from kit.data.competition import Place
from kit.data.recording import Recording, recording_truth
from kit.data.soundscapes import LabelledSoundscapes
from kit.runtime.audio import Floats
from kit.runtime.candidates import FEATURES, Census, Occasion, occasion_of
from kit.runtime.crew import usable_cores
from kit.runtime.ensemble import FileScores, Member
from kit.runtime.errors import InputError
from kit.runtime.rows import row_ids
from kit.train.material import Material
from kit.train.validation import score_windows

log = logging.getLogger(__name__)

Table = tuple[Floats, NDArray[np.bool_]]  # features (r, 27), and whether each candidate is really there

NEAR_DEGREES = 15
RECORDING_WINDOWS = 14
CALL = 0.5  # a window with a lower chance of one holds no bird
BOOSTERS = 5
MOST_ROUNDS = 200
PATIENCE_ROUNDS = 20


def nearest_site(recording: Recording, sites: Mapping[str, Place]) -> str | None:
    """Empty if that cannot be known, and None if no site is near."""
    if not (recording.place and sites):
        return ""
    distance, site = min((math.dist(recording.place, place), site) for site, place in sites.items())
    return site if distance < NEAR_DEGREES else None


def take_census(recordings: Sequence[Recording], classes: Sequence[str], sites: Mapping[str, Place]) -> Census:
    overall, local = (
        Counter(r.primary for r in recordings),
        Counter((nearest_site(r, sites), r.primary) for r in recordings),
    )
    return Census([overall[name] for name in classes], sites, {s: [local[s, name] for name in classes] for s in sites})


def fit_trees(
    members: Sequence[Member], material: Material, labelled: LabelledSoundscapes | None, files: Sequence[FileScores]
) -> dict[str, Any]:
    """The card that a `Rescorer` takes. `files` are the labelled soundscapes, as each fold scored them."""
    settings, classes = material.recipe.rescore, material.data.classes
    census = take_census(material.recordings, classes, material.data.competition.sites)
    each_model = settings.tables == "like"
    tables = list(_recording_tables(members if each_model else members[:1], material, census))
    if len(tables) < 2:
        raise InputError(f"{material.data.root}: too few recordings are held out for trees. Set rescore.enabled=false.")
    features, is_there_r = _joined(tables)
    recording_r = np.repeat(range(len(tables)), [len(own) for own, _ in tables])
    soundscapes = list(_soundscape_tables(files, labelled, census, settings.candidates, each_model)) if labelled else []
    log.info("Fitting trees to %d candidates, of which %.0f%% are there", len(features), 100 * is_there_r.mean())
    if not is_there_r.any():
        log.warning("The trees have no positive to learn from. Train the call detector and the models for longer.")

    boosters, splitter = [], StratifiedGroupKFold(min(BOOSTERS, len(tables)))
    options = {
        "objective": "binary",
        "verbosity": -1,
        "deterministic": True,
        "force_row_wise": True,
        "num_threads": usable_cores(),
    }
    for trained_r, rest_r in splitter.split(features, is_there_r, recording_r):
        stop_features, stop_labels = _joined(soundscapes) if soundscapes else (features[rest_r], is_there_r[rest_r])
        booster = lightgbm.train(
            options | {"early_stopping_round": PATIENCE_ROUNDS},
            lightgbm.Dataset(features[trained_r], is_there_r[trained_r], feature_name=list(FEATURES)),
            MOST_ROUNDS,
            valid_sets=[lightgbm.Dataset(stop_features, stop_labels)],
        )
        boosters.append(booster.model_to_string())
    card = {"format": 1, "classes": classes, "candidates": settings.candidates, "each_model": each_model}
    return card | {"census": asdict(census), "boosters": boosters}


def _joined(tables: Sequence[Table]) -> Table:
    return np.concatenate([features for features, _ in tables]), np.concatenate([labels for _, labels in tables])


def _recording_tables(members: Sequence[Member], material: Material, census: Census) -> Iterator[Table]:
    """Recordings far from every site are left out, unless nearly all are. Those of no known place stay."""
    sites, classes = material.data.competition.sites, material.data.classes
    most_are_far = np.mean([nearest_site(recording, sites) is None for recording in material.recordings]) > 0.9
    for fold, member in enumerate(members):
        kept = [r for r in material.held_out(fold) if most_are_far or nearest_site(r, sites) is not None]
        truth_rc = dict(zip(kept, recording_truth(kept, classes).to_numpy(bool), strict=True))
        for recording, scores_wc in score_windows([member], kept, RECORDING_WINDOWS):
            occasion = Occasion(nearest_site(recording, sites) or "", *(part or math.nan for part in recording.date))
            column_wk, features = census.candidates(scores_wc, occasion, material.recipe.rescore.candidates)
            has_call_w1 = np.array([[recording.call_chance(window) >= CALL] for window in range(len(scores_wc))])
            yield features, (truth_rc[recording][column_wk] & has_call_w1).ravel()


def _soundscape_tables(
    files: Sequence[FileScores], labelled: LabelledSoundscapes, census: Census, count: int, each_model: bool
) -> Iterator[Table]:
    for file in (file for file in files if file.scores):
        truth = labelled.truth.reindex(row_ids(file.path, file.windows))
        is_labelled_r, heard = truth.iloc[:, 0].notna().to_numpy(), list(file.scores.values())
        for scores_wc in heard if each_model else [np.mean(heard, axis=0)]:
            column_wk, features = census.candidates(scores_wc, occasion_of(file.path.stem), count)
            is_there_wk = np.take_along_axis(truth.to_numpy() == 1, column_wk, 1)
            yield features[is_labelled_r.repeat(column_wk.shape[1])], is_there_wk[is_labelled_r].ravel()
