"""A folder of clips that are labelled as with or without a bird, laid out like freefield1010."""

import logging
from pathlib import Path

from kit.data.recording import Recording
from kit.data.screening import screen
from kit.data.tables import keyed, read_table
from kit.runtime.audio import UnreadableAudio, list_audio
from kit.runtime.errors import InputError

log = logging.getLogger(__name__)

BIRD = "bird"


def read_clips(folder: Path, folds: int, by_header: bool = False) -> list[Recording]:
    """Their primary label is BIRD, or empty. A clip is named after its `itemid`, anywhere below the folder."""
    tables = sorted(folder.glob("*metadata*.csv")) or sorted(folder.glob("[!.]*.csv"))
    if len(tables) != 1:
        raise InputError(f"{folder}: nocall.data needs one table of itemid,hasbird there, and finds {len(tables)}.")
    table = read_table(tables[0], ["itemid", "hasbird"])
    for line, text in table["hasbird"][~table["hasbird"].isin(["0", "1"])][:1].items():
        raise InputError(f"{tables[0]}, line {line}: hasbird is {text!r}. Put 0 or 1 there.")
    by_stem, clips, problems = {path.stem: path for path in list_audio(folder, nested=True)}, [], []
    labels = keyed(table, "itemid", tables[0])["hasbird"]
    paths = [by_stem.get(item, folder / f"{item}.wav") for item in labels.index]
    for path, has_bird, samples in zip(paths, labels, screen(paths, tables[0], by_header), strict=True):
        if isinstance(samples, UnreadableAudio):
            problems.append(samples)
        else:
            clips.append(Recording(path.as_posix(), path, BIRD * int(has_bird), (), "", samples))
    if problems:
        log.warning("Skipping %d clips, such as %s", len(problems), problems[0])
    if min(birds := sum(bool(clip.primary) for clip in clips), len(clips) - birds) < folds:
        raise InputError(
            f"{folder}: has {birds} readable clips with a bird and {len(clips) - birds} without, and needs {folds} of "
            "each. Add clips, or correct nocall.data."
        )
    return clips
