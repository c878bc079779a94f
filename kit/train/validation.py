"""Scoring trained models on labelled soundscapes and on held-out recordings, through the runtime's front end."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kit.data.folder import LabelledSoundscapes
from kit.data.metadata import Recording
from kit.data.metrics import macro_auc
from kit.data.progress import track
from kit.runtime.audio import UnreadableAudio
from kit.runtime.ensemble import Member, score_files
from kit.runtime.rows import score_table, write_table
from kit.runtime.tiles import read_tiles

log = logging.getLogger(__name__)

HELD_OUT_WINDOWS = 6


def validate_on_soundscapes(
    members: Sequence[Member], labelled: LabelledSoundscapes, classes: Sequence[str], out: Path
) -> float | None:
    """The macro AUC of the members' mean, whose predictions go to `out`."""
    files = list(track(score_files(labelled.paths, members), "Validating", len(labelled.paths)))
    table = score_table(files, members, classes)
    write_table(table, out)
    if (unscored := labelled.truth.index.difference(table.index)).size:
        log.warning("%d labelled windows have no readable audio, such as %s", unscored.size, unscored[0])
    return macro_auc(labelled.truth.drop(unscored), table)


def validate_out_of_fold(
    held_out: Sequence[tuple[Recording, Member]], classes: Sequence[str], out: Path
) -> float | None:
    """The macro AUC over recordings, each scored by the highest of its first windows. The scores go to `out`."""
    scores, truth = {}, {}
    for recording, member in track(held_out, "Scoring held-out recordings"):
        try:
            tiles_wmf = read_tiles(recording.path, member.mel, HELD_OUT_WINDOWS)
        except UnreadableAudio as error:
            log.warning("Skipping %s", error)
            continue
        scores[recording.filename] = member.predict(tiles_wmf).max(axis=0)
        truth[recording.filename] = [int(name in (recording.primary, *recording.secondary)) for name in classes]
    table, labels = (pd.DataFrame.from_dict(rows, orient="index", columns=list(classes)) for rows in (scores, truth))
    write_table(table.rename_axis("filename"), out)
    return macro_auc(labels, table)
