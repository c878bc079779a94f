"""Labelled soundscapes: their table in either year's form, and their split into training and validation."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kit.data.cells import as_seconds
from kit.data.documents import fingerprint
from kit.data.tables import find_header, read_table
from kit.runtime.audio import AUDIO_SUFFIXES, MAX_AUDIO_HOURS, WINDOW_S
from kit.runtime.errors import InputError
from kit.runtime.priors import site_and_hour
from kit.runtime.rows import row_stem

RANGE_COLUMNS = ["filename", "start", "end", "primary_label"]


@dataclass(frozen=True)
class LabelledSoundscapes:
    paths: list[Path]
    truth: pd.DataFrame  # row_id by class, 0 or 1; a window without a row is unknown, and not empty

    def only(self, stems: Collection[str]) -> LabelledSoundscapes:
        rows = self.truth.index.map(row_stem).isin(list(stems))
        return LabelledSoundscapes([path for path in self.paths if path.stem in stems], self.truth[rows])

    def truth_of(self, scores: pd.DataFrame) -> pd.DataFrame:
        """The rows that have a score."""
        return self.truth[self.truth.index.isin(scores.index)]

    def without(self, stems: Collection[str]) -> LabelledSoundscapes | None:
        rest = {path.stem for path in self.paths}.difference(stems)
        return self.only(rest) if rest else None


def read_row_labels(path: Path) -> pd.Series[str]:
    """A label for each row id, which repeats where a window has several."""
    names = find_header(path, [], [*RANGE_COLUMNS, "row_id", "birds"]).names
    if "filename" not in names or "birds" in names:
        return read_table(path, ["row_id", "birds"]).set_index("row_id")["birds"].str.findall(r"[^\s;,]+").explode()
    rows = []
    for line, name, start, end, labels in read_table(path, RANGE_COLUMNS)[RANGE_COLUMNS].itertuples(name=None):
        start_s, end_s = (as_seconds(time, f"{path}, line {line}") for time in (start, end))
        if not start_s < end_s <= MAX_AUDIO_HOURS * 3600:
            raise InputError(f"{path}, line {line}: {start} to {end} is no stretch of a file. Correct the times.")
        stem = Path(name).stem if Path(name).suffix.lower() in AUDIO_SUFFIXES else name
        windows = range(int(start_s // WINDOW_S), math.ceil(end_s / WINDOW_S))
        heard = [label.strip() for label in labels.split(";")]
        rows += [(f"{stem}_{WINDOW_S * (window + 1)}", heard) for window in windows]
    return pd.DataFrame(rows, columns=["row_id", "birds"]).set_index("row_id")["birds"].explode()


def training_stems(
    labelled: LabelledSoundscapes, by_site: bool, held_out: float, clipless: Collection[str]
) -> set[str]:
    """All but about the `held_out` share of the files. It has no seed, so that runs on the same data can be compared.

    A class that has no clips is learnt here or nowhere, so the last files that hold it are never held out.
    """
    heard_fc = labelled.truth.groupby(row_stem).max()
    group_f = heard_fc.index.map(lambda stem: site_and_hour(stem)[0] if by_site else stem)
    if "" in group_f:
        raise InputError(
            f"labelled.split: {heard_fc.index[group_f == ''][0]} names no site, as one that ends like "
            'S05_20250227_010002 does. Rename it, or split by "file".'
        )
    needed_fc = heard_fc.loc[:, heard_fc.columns.isin(list(clipless)) & heard_fc.any()]

    def error(groups: list[str]) -> float:
        """In files, if these groups are held out."""
        is_held_f = group_f.isin(groups)
        is_allowed = not is_held_f.all() and needed_fc[~is_held_f].any().all()
        return abs(is_held_f.sum() - held_out * len(group_f)) if is_allowed else math.inf

    groups, held = sorted(set(group_f), key=fingerprint), list[str]()
    for group in groups:
        held = min(held, [*held, group], key=error)
    if held_out and not held and error(nearest := min(([group] for group in groups), key=error)) < math.inf:
        held = nearest
    return set(heard_fc.index[~group_f.isin(held)])
