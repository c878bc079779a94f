"""The training recordings: their labels from the metadata, and their lengths from the audio."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from kit.data.cells import as_number, is_blank, listed_labels
from kit.data.competition import shipped_competitions
from kit.data.extra import read_extra_table
from kit.data.folder import DataFolder
from kit.data.metadata import NUMBER_COLUMNS, TEXT_COLUMNS, audio_names, read_metadata
from kit.data.recording import Recording, archive_id
from kit.data.screening import screen
from kit.data.taxa import class_names
from kit.runtime.audio import UnreadableAudio
from kit.runtime.errors import InputError

YEAR_AND_MONTH = re.compile(r"(\d{4})[-/.](\d\d?)\b")


@dataclass
class Catalogue:
    rows_per_class: Counter[str]  # of the competition's own table
    recordings: list[Recording] = field(default_factory=list)  # those that training can use
    filenames: set[str] = field(default_factory=set)  # of every row
    problems: list[str] = field(default_factory=list)  # one for each row left out
    damaged: set[str] = field(default_factory=set)  # the filenames of those whose audio is at fault
    unknown_secondary: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def read_catalogue(data: DataFolder, extra: Sequence[Path] = (), by_header: bool = False) -> Catalogue:
    """The competition's recordings, then those of its classes in each `extra` folder."""
    layout = data.competition.layout
    path = data.root / layout.metadata
    if not path.exists() and (
        others := [c.slug for c in shipped_competitions() if (data.root / c.layout.metadata).exists()]
    ):
        raise InputError(f"{path}: no such file. For this folder's layout, add --competition {' or '.join(others)}.")
    table = read_metadata(path)
    names = class_names(data, table) if extra else {}
    extras = [(folder, read_extra_table(folder, names)) for folder in dict.fromkeys(extra)]
    catalogue = Catalogue(Counter(table["primary_label"].tolist()))
    table["filename"] = names_in_audio = audio_names(audio := data.root / layout.audio, table)
    table["path"] = np.array([audio / filename for filename in names_in_audio])
    _add_rows(catalogue, table, path, data, by_header, is_extra=False)
    for folder, rows in extras:
        wanted = rows[rows["primary_label"] != ""]
        catalogue.notes.append(
            f"{folder}: {len(wanted)} of its {len(rows)} recordings are of the competition's classes"
        )
        _add_rows(
            catalogue, wanted[~wanted["filename"].isin(catalogue.filenames)], folder, data, by_header, is_extra=True
        )
    return catalogue


def _add_rows(
    catalogue: Catalogue, table: pd.DataFrame, source: Path, data: DataFolder, by_header: bool, is_extra: bool
) -> None:
    classes, added = set(data.classes), set()
    rows = table.reindex(columns=["path", *TEXT_COLUMNS, *NUMBER_COLUMNS], fill_value="")
    texts = rows[[*NUMBER_COLUMNS, "date"]].fillna("")
    rows[NUMBER_COLUMNS] = texts[NUMBER_COLUMNS].map(as_number).astype(float)
    for name, cells in texts.items():
        is_read = cells.map(YEAR_AND_MONTH.match).astype(bool) if name == "date" else rows[str(name)].notna()
        if (odd := cells[~is_read & ~cells.map(is_blank).astype(bool)]).size:
            catalogue.notes.append(
                f"{source}, line {odd.index[0]}: {name} is {odd.iloc[0]!r}, which counts as unknown ({odd.size} rows). "
                f"Write it like {'2024-01-31' if name == 'date' else '4.5'}."
            )
    catalogue.filenames |= set(rows["filename"].tolist())
    lengths = screen(rows["path"].tolist(), source, by_header)
    for row, samples in zip(rows.astype(object).itertuples(name=None), lengths, strict=True):
        line, path, filename, primary, secondary_text, author, url, date, latitude, longitude, rating = row
        if primary not in classes:
            sample = data.competition.layout.sample
            catalogue.problems.append(
                f"{source}, line {line}: {primary!r} is not a column of {sample}. Correct the label."
            )
            continue
        if filename in added:
            catalogue.problems.append(f"{source}, line {line}: {filename} is listed again. Remove one of its rows.")
            continue
        if isinstance(samples, UnreadableAudio):
            catalogue.problems.append(str(samples))
            catalogue.damaged.add(filename)
            continue
        added.add(filename)
        others = set(listed_labels(secondary_text)) - {primary}
        catalogue.unknown_secondary |= {name for name in others - classes if not is_blank(name)}
        recording = Recording(
            *(filename, path, primary, tuple(sorted(others & classes)), author, samples),
            place=(latitude, longitude) if abs(latitude) <= 90 and abs(longitude) <= 360 else None,
            rating=min(rating, 5.0) if rating > 0 else None,
            archive_id=archive_id(filename, url),
            is_extra=is_extra,
            date=(int(found[1]), int(found[2])) if (found := YEAR_AND_MONTH.match(date)) else (0, 0),
        )
        catalogue.recordings.append(recording)
