"""Scoring a model on labelled soundscapes and on held-out recordings, through the runtime's front end."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kit.data.competition import Competition
from kit.data.metrics import METRICS, macro_auc
from kit.data.progress import track
from kit.data.recording import Recording, recording_truth
from kit.data.row_f1 import Thresholder
from kit.data.soundscapes import LabelledSoundscapes
from kit.runtime.audio import Floats, UnreadableAudio
from kit.runtime.ensemble import Member
from kit.runtime.tiles import read_tiles
from kit.train.run import Rung

log = logging.getLogger(__name__)

HELD_OUT_WINDOWS = 6


def soundscape_auc(table: pd.DataFrame, labelled: LabelledSoundscapes) -> float | None:
    """Over the labelled windows that have a score."""
    return macro_auc(labelled.truth_of(table), table)


def soundscape_thresholder(table: pd.DataFrame, labelled: LabelledSoundscapes) -> Thresholder:
    truth = labelled.truth_of(table)
    return Thresholder(truth.to_numpy(bool), table.loc[truth.index].to_numpy(np.float32))


def soundscape_score(table: pd.DataFrame, labelled: LabelledSoundscapes, competition: Competition) -> float:
    """By the competition's metric. An F1 is that of the best threshold."""
    if not len(table):
        return 0.0
    if not competition.names_birds:
        return METRICS[competition.metric].score(labelled.truth_of(table), table) or 0.0
    thresholder = soundscape_thresholder(table, labelled)
    return float(thresholder.f1_w(*thresholder.tune(inject=False)).mean())


def climb_ladder(table: pd.DataFrame, rescored: pd.DataFrame | None, labelled: LabelledSoundscapes) -> list[Rung]:
    """A threshold alone, then after the trees if there are any, then with `nocall` injected."""
    rungs, last = [], table if rescored is None else rescored
    for name, scores in {"threshold": table, "trees": rescored, "injection": last}.items():
        if scores is not None:
            t, u = (thresholder := soundscape_thresholder(scores, labelled)).tune(inject=name == "injection")
            rungs.append(
                Rung.model_validate(
                    {"name": name, "threshold": t, "nocall_below": u, "f1": thresholder.f1_w(t, u).mean()}
                )
            )
    return rungs


def score_windows(
    members: Sequence[Member], recordings: Iterable[Recording], windows: int, shown: bool = True
) -> Iterator[tuple[Recording, Floats]]:
    """Each readable recording, with the members' mean for its first windows. They share a spectrogram."""
    for recording in track(recordings, "Scoring recordings") if shown else recordings:
        try:
            tiles_wmf = read_tiles(recording.path, members[0].front_end, recording.heard_windows(windows))
        except UnreadableAudio as error:
            log.warning("Skipping %s", error)
            continue
        yield recording, np.mean([member.predict(tiles_wmf) for member in members], axis=0)


def score_recordings(member: Member, recordings: Iterable[Recording], classes: Sequence[str]) -> pd.DataFrame:
    """A row for each readable recording: the highest score of its first windows, whether they are kept or not."""
    scored = score_windows([member], (replace(each, cleaned=()) for each in recordings), HELD_OUT_WINDOWS, shown=False)
    scores = {recording.filename: scores_wc.max(axis=0) for recording, scores_wc in scored}
    return pd.DataFrame.from_dict(scores, orient="index", columns=list(classes)).rename_axis("filename")


def held_out_metrics(table: pd.DataFrame, recordings: Sequence[Recording]) -> dict[str, float | None]:
    """The macro AUC counts secondary labels too. The accuracy is how often the top class is the primary label."""
    if not (scored := [recording for recording in recordings if recording.filename in table.index]):
        return {}
    truth = recording_truth(scored, list(table.columns))
    is_right = table.loc[truth.index].idxmax(axis="columns") == [recording.primary for recording in scored]
    return {"out_of_fold_auc": macro_auc(truth, table), "out_of_fold_accuracy": float(is_right.mean())}
