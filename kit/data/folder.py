"""A competition folder: its classes and its soundscapes."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import pandas as pd

from kit.data.cells import plain
from kit.data.competition import Competition
from kit.data.screening import screen
from kit.data.soundscapes import LabelledSoundscapes, read_row_labels
from kit.data.tables import find_header, read_table
from kit.runtime.agreement import evenly_spaced, split_audio
from kit.runtime.audio import UnreadableAudio, count_windows, has_sound, list_audio
from kit.runtime.birds import undated
from kit.runtime.errors import InputError
from kit.runtime.files import file_sha256, reachable
from kit.runtime.mounts import rehearsal_audio
from kit.runtime.rows import row_ids, row_stem

log = logging.getLogger(__name__)

INT8_LABELLED_FILES = 24


def copies_of(originals: Iterable[Path], others: Iterable[Path]) -> set[Path]:
    """Each test is dearer than the last, and meets fewer files. Uncompressed soundscapes all have one size."""

    def middle(path: Path) -> bytes:
        with path.open("rb") as file:
            file.seek(path.stat().st_size // 2)
            return file.read(256)

    originals, others = (list(filter(Path.is_file, paths)) for paths in (originals, others))
    for test in (os.path.getsize, middle, file_sha256):
        marks = [[test(path) for path in paths] for paths in (originals, others)]
        shared = set(marks[0]) & set(marks[1])
        originals, others = (
            [path for path, mark in zip(paths, own, strict=True) if mark in shared]
            for paths, own in zip((originals, others), marks, strict=True)
        )
    return set(others)


@dataclass(frozen=True)
class DataFolder:
    root: Path
    competition: Competition

    def __post_init__(self) -> None:
        if not reachable(self.sample_path).is_file():
            raise InputError(
                f"{self.sample_path}: no such file. Point --data at the unpacked competition folder, "
                "or fetch it with `birdclef download`."
            )

    @property
    def sample_path(self) -> Path:
        return self.root / self.competition.layout.sample

    @cached_property
    def classes(self) -> list[str]:
        """The sample submission's columns, in its order. Some may have no recordings.

        Where a submission names its birds, they are the metadata's primary labels, sorted.
        """
        if self.competition.names_birds:
            metadata = read_table(path := self.root / self.competition.layout.metadata, ["primary_label"])
            if not (classes := sorted(set(metadata["primary_label"]) - {""})):
                raise InputError(f"{path}: no rows. Add one for each recording.")
            return classes
        classes = [
            name for name in find_header(self.sample_path, ["row_id"], ["birds"]).names if name not in ("", "row_id")
        ]
        if classes == ["birds"]:
            raise InputError(f"{self.sample_path}: its rows name birds, as in 2021. Use --competition birdclef-2021.")
        if not classes:
            raise InputError(f"{self.sample_path}: no column besides row_id. Add one for each class.")
        return classes

    def test_soundscapes(self) -> list[Path]:
        return list_audio(self.root / self.competition.layout.test)

    def other_audio(self, count: int) -> list[Path]:
        """Up to `count` readable files to try models on: other soundscapes, else recordings, else the test set."""
        paths = rehearsal_audio(self.root, self.competition.layout.model_dump(), count)
        if paths := paths or list(islice(filter(has_sound, self.test_soundscapes()), count)):
            return list({path.stem: path for path in paths}.values())  # two species' folders can share a name
        raise InputError(f"{self.root}: holds no readable audio. Point --data at the unpacked competition folder.")

    @cached_property
    def int8_audio(self) -> tuple[list[Path], list[Path]]:
        """Files to calibrate on, and others for the gate."""
        return split_audio(self.root, self.competition.layout.model_dump())

    @cached_property
    def int8_audio_hashes(self) -> list[str]:
        return [file_sha256(path) for paths in self.int8_audio for path in paths]

    @cached_property
    def int8_labels(self) -> LabelledSoundscapes:
        """Some of the labelled soundscapes that calibration does not hear; perhaps none."""
        try:
            labelled = self.labelled_soundscapes
        except InputError as error:
            log.warning("Judging INT8 without labels. %s", error)
            labelled = None
        if labelled is None:
            return LabelledSoundscapes([], pd.DataFrame(columns=self.classes))
        paths = evenly_spaced([path for path in labelled.paths if path not in self.int8_audio[0]], INT8_LABELLED_FILES)
        return labelled.only({path.stem for path in paths})

    @cached_property
    def unlabelled_soundscapes(self) -> list[Path]:
        """Those that training may hear: none that is labelled or in the test set, and no copy of one."""
        labelled = self.labelled_soundscapes
        barred = [*self.test_soundscapes(), *(labelled.paths if labelled else ())]
        stems = {path.stem for path in barred}
        paths = {path for name in self.competition.layout.soundscapes for path in list_audio(self.root / name)}
        paths = {path for path in paths if path.stem not in stems}
        return sorted(paths - copies_of(barred, paths))

    def name_of(self, path: Path) -> str:
        """A file's name in stored labels, which stays true when the folder moves."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    @cached_property
    def labelled_soundscapes(self) -> LabelledSoundscapes | None:
        layout = self.competition.layout
        labels_path, folder = self.root / layout.soundscape_labels, self.root / layout.labelled_soundscapes
        if not labels_path.is_file():
            return None
        labels = read_row_labels(labels_path)
        if self.competition.names_birds:  # its rows leave out their file's date
            dated = {undated(path.stem): path.stem for path in list_audio(folder)}
            labels.index = labels.index.map(lambda row: dated.get(stem := row_stem(row), stem) + row[len(stem) :])
        heard = pd.get_dummies(labels, dtype=int).groupby("row_id", sort=False).max()
        spellings = {plain(name): name for name in self.classes}
        for label in heard.columns.difference(self.classes):
            if meant := spellings.get(plain(label)):
                raise InputError(f"{labels_path}: {label} is no class, but {meant} is. Spell it so.")
        stems = {row_stem(row) for row in heard.index}
        listed, paths, rows = [path for path in list_audio(folder) if path.stem in stems], [], set[str]()
        for path, samples in zip(listed, screen(listed, labels_path), strict=True):
            if isinstance(samples, UnreadableAudio):
                log.warning("Skipping %s", samples)
                heard = heard[heard.index.map(row_stem) != path.stem]
            else:
                paths.append(path)
                rows.update(row_ids(path, count_windows(samples)))
        if missing := sorted(set(heard.index) - rows):
            raise InputError(f"{labels_path}: {folder} has no audio for {missing[0]}. Add it, or remove the row.")
        truth = heard.reindex(columns=self.classes, fill_value=0)
        return LabelledSoundscapes(paths, truth) if paths else None
