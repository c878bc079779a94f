"""Further folders of recordings, in any year's BirdCLEF layout or from xeno-canto, as rows of the competition's."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from kit.data.cells import listed_labels
from kit.data.metadata import audio_names, read_metadata
from kit.data.taxa import scientific_names
from kit.data.xeno_canto import XENO_CANTO_TABLE, read_xeno_canto
from kit.runtime.errors import InputError
from kit.runtime.files import reachable

BIRDCLEF_TABLES = ("train_metadata.csv", "train.csv")
BIRDCLEF_AUDIO = ("train_audio", "train_short_audio")


def read_extra_table(folder: Path, classes: Mapping[str, str]) -> pd.DataFrame:
    """The metadata's columns and `path`, with labels put through `classes`. A species that is no class has none."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Correct data.extra.")
    path = next((folder / name for name in BIRDCLEF_TABLES if reachable(folder / name).is_file()), None)
    if (table := _read_birdclef(path, classes) if path else read_xeno_canto(folder, classes)) is None:
        raise InputError(
            f"{folder}: has no {' or '.join(BIRDCLEF_TABLES)}, and neither xeno-canto's {XENO_CANTO_TABLE} nor its "
            "JSON pages. Give data.extra the folder that holds the metadata."
        )
    if not (table["primary_label"] != "").any():
        raise InputError(
            f"{folder}: none of its {len(table)} recordings has a class's code or scientific name. Check that the "
            "competition's folder has a taxonomy or a scientific_name column, or remove this one from data.extra."
        )
    return table.assign(filename=[path.as_posix() for path in table["path"]])


def _read_birdclef(path: Path, classes: Mapping[str, str]) -> pd.DataFrame:
    table, folder = read_metadata(path), path.parent
    names = scientific_names(folder, table)
    audio = next((folder / name for name in BIRDCLEF_AUDIO if (folder / name).is_dir()), folder / BIRDCLEF_AUDIO[0])

    def to_class(code: str) -> str:
        return classes.get(code) or classes.get(names.get(code, ""), "")

    secondary = table.reindex(columns=["secondary_labels"], fill_value="")["secondary_labels"]
    return table.assign(
        path=np.array([audio / name for name in audio_names(audio, table)]),
        primary_label=table["primary_label"].map(to_class),
        secondary_labels=[" ".join(map(to_class, listed_labels(text))) for text in secondary],
    )
