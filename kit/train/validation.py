"""Scoring a model on labelled soundscapes and on held-out recordings, through the runtime's front end."""

import logging
from collections.abc import Iterable, Sequence

import pandas as pd

from kit.data.folder import LabelledSoundscapes
from kit.data.metrics import macro_auc
from kit.data.recording import Recording, recording_truth
from kit.runtime.audio import UnreadableAudio
from kit.runtime.ensemble import Member
from kit.runtime.tiles import read_tiles

log = logging.getLogger(__name__)

HELD_OUT_WINDOWS = 6


def soundscape_auc(table: pd.DataFrame, labelled: LabelledSoundscapes) -> float | None:
    """Over the labelled windows that have a score."""
    return macro_auc(labelled.truth[labelled.truth.index.isin(table.index)], table)


def score_recordings(member: Member, recordings: Iterable[Recording], classes: Sequence[str]) -> pd.DataFrame:
    """A row for each readable recording: the highest score of its first windows."""
    scores = {}
    for recording in recordings:
        try:
            tiles_wmf = read_tiles(recording.path, member.mel, HELD_OUT_WINDOWS)
        except UnreadableAudio as error:
            log.warning("Skipping %s", error)
            continue
        scores[recording.filename] = member.predict(tiles_wmf).max(axis=0)
    return pd.DataFrame.from_dict(scores, orient="index", columns=list(classes)).rename_axis("filename")


def held_out_metrics(table: pd.DataFrame, recordings: Sequence[Recording]) -> dict[str, float | None]:
    """The macro AUC counts secondary labels too. The accuracy is how often the top class is the primary label."""
    if not (scored := [recording for recording in recordings if recording.filename in table.index]):
        return {}
    truth = recording_truth(scored, list(table.columns))
    is_right = table.loc[truth.index].idxmax(axis="columns") == [recording.primary for recording in scored]
    return {"out_of_fold_auc": macro_auc(truth, table), "out_of_fold_accuracy": float(is_right.mean())}
