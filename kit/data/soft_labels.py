"""A teacher's scores for each window of many files, as `pseudo-label` stores them. Axes: w windows, c classes."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from safetensors.numpy import load_file, save

from kit.data.documents import Artefact, read_json, write_json
from kit.data.folder import DataFolder
from kit.data.staging import staged_folder
from kit.data.tables import read_numbers
from kit.runtime.audio import WINDOW_S
from kit.runtime.blend import finite_logit
from kit.runtime.errors import InputError
from kit.runtime.files import file_sha256, reachable
from kit.runtime.rows import row_ids, row_stem

Halves = NDArray[np.float16]

LABELS_FILE = "labels.json"
LOGITS_FILE = "logits.safetensors"


class LabelsRecord(Artefact):
    classes: list[str]  # those that the teacher knows
    teachers: list[str]
    trained_soundscapes: list[str] = Field(default=[])  # the teachers', which can validate no student either
    sha256: str


@dataclass(frozen=True)
class SoftLabels:
    id: str
    logits: Mapping[str, Halves]  # (w, c) by the file's name in the data folder, with NaN for what is not known
    trained_soundscapes: Sequence[str]


def require_labels_or_nothing(folder: Path) -> None:
    if folder.is_file() or {path.name for path in folder.glob("[!.]*")} - {LABELS_FILE, LOGITS_FILE}:
        raise InputError(f"{folder}: exists, and holds something other than labels. Choose another --out.")


def write_labels(
    folder: Path,
    logits: dict[str, Halves],
    classes: Sequence[str],
    teachers: Sequence[str],
    heard: Collection[str] = (),
) -> None:
    require_labels_or_nothing(folder)
    by_rows = {name: np.ascontiguousarray(each) for name, each in logits.items()}  # safetensors ignores strides
    with staged_folder(folder) as draft:
        (draft / LOGITS_FILE).write_bytes(save(by_rows))
        record = LabelsRecord(
            classes=list(classes),
            teachers=list(teachers),
            trained_soundscapes=sorted(heard),
            sha256=file_sha256(draft / LOGITS_FILE),
        )
        write_json(draft / LABELS_FILE, record)


def read_labels(path: Path, data: DataFolder) -> SoftLabels:
    """In the order of the data's classes, from a folder of labels or a CSV in the submission's format."""
    if path.is_file():
        sha256, heard, (classes, logits) = file_sha256(path), list[str](), _read_csv(path, data)
    elif reachable(path / LABELS_FILE).is_file():
        record = read_json(LabelsRecord, path / LABELS_FILE)
        if not (path / LOGITS_FILE).is_file() or (sha256 := file_sha256(path / LOGITS_FILE)) != record.sha256:
            raise InputError(f"{path / LOGITS_FILE}: missing, or changed since it was written. Pseudo-label again.")
        heard, classes, logits = record.trained_soundscapes, record.classes, load_file(path / LOGITS_FILE)
    else:
        raise InputError(f"{path}: holds no labels, since it has no {LABELS_FILE}. Run `birdclef pseudo-label` first.")
    if set(classes).isdisjoint(data.classes):
        raise InputError(f"{path}: scores none of the classes of {data.root}. Use labels that were made for it.")
    columns = [classes.index(name) if name in classes else -1 for name in data.classes]
    for name, logits_wc in logits.items():
        logits[name] = np.pad(logits_wc, ((0, 0), (0, 1)), constant_values=np.nan)[:, columns]
    return SoftLabels(sha256, logits, heard)


def _read_csv(path: Path, data: DataFolder) -> tuple[list[str], dict[str, Halves]]:
    table = read_numbers(path, "row_id")
    if not ((table >= 0) & (table <= 1)).all(axis=None):
        raise InputError(f"{path}: has scores outside 0 to 1. Give probabilities, and not logits.")
    paths, logits = {each.stem: each for each in data.unlabelled_soundscapes}, {}
    for key, rows in table.groupby(row_stem):
        if (stem := str(key)) in paths:
            ends = [row.rpartition("_")[2] for row in rows.index]
            if odd := [end for end in ends if not (re.fullmatch(r"[1-9]\d{0,4}", end) and int(end) % WINDOW_S == 0)]:
                raise InputError(f"{path}: {stem}_{odd[0]} is no window. Name a row by its end: 5, 10, 15 and so on.")
            whole = rows.reindex(row_ids(paths[stem], max(map(int, ends)) // WINDOW_S))
            logits[data.name_of(paths[stem])] = finite_logit(whole.to_numpy(np.float32)).astype(np.float16)
    return list(table.columns), logits
