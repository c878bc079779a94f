"""The training recordings: their labels from the metadata, and their lengths from the audio's headers."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from kit.data.folder import DataFolder
from kit.data.progress import track
from kit.data.tables import read_table
from kit.runtime.audio import UnreadableAudio, count_samples


@dataclass(frozen=True)
class Recording:
    filename: str  # as in the metadata; a stem is no key, since one id can sit in two species' folders
    path: Path
    primary: str
    secondary: tuple[str, ...]
    author: str  # empty when unknown
    samples: int
    weight: float = 1.0


@dataclass(frozen=True)
class Catalogue:
    recordings: list[Recording]  # those that training can use
    filenames: set[str]  # of every row
    rows_per_class: Counter[str]
    problems: list[str]  # one for each row left out
    unknown_secondary: set[str]


def read_catalogue(data: DataFolder) -> Catalogue:
    layout, classes = data.competition.layout, set(data.classes)
    path = data.root / layout.metadata
    table = read_table(path, ["primary_label", "filename"])
    rows = table.reindex(columns=["filename", "primary_label", "secondary_labels", "author"], fill_value="")
    recordings: dict[str, Recording] = {}
    problems, unknown_secondary = [], set()
    for line, filename, primary, secondary_text, author in track(list(rows.itertuples()), "Reading headers"):
        if primary not in classes:
            problems.append(f"{path}, line {line}: {primary!r} is not a column of {layout.sample}. Correct the label.")
            continue
        if filename in recordings:
            problems.append(f"{path}, line {line}: {filename} is listed again. Remove one of its rows.")
            continue
        audio_path = data.root / layout.audio / filename
        try:
            samples = count_samples(audio_path)
        except UnreadableAudio as error:
            problems.append(str(error))
            continue
        others = set(re.findall(r"[\w-]+", secondary_text)) - {primary}
        unknown_secondary |= others - classes
        secondary = tuple(sorted(others & classes))
        recordings[filename] = Recording(filename, audio_path, primary, secondary, author, samples)
    rows_per_class = Counter(table["primary_label"])
    return Catalogue(list(recordings.values()), set(table["filename"]), rows_per_class, problems, unknown_secondary)
