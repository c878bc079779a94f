"""Further folders of recordings, in any year's BirdCLEF layout or from xeno-canto, as rows of the competition's."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kit.data.cells import listed_labels
from kit.data.documents import read_values
from kit.data.folder import DataFolder
from kit.data.tables import read_table
from kit.runtime.audio import list_audio
from kit.runtime.errors import InputError

log = logging.getLogger(__name__)

TEXT_COLUMNS = ["filename", "primary_label", "secondary_labels", "author", "url", "date"]
NUMBER_COLUMNS = ["latitude", "longitude", "rating"]
BIRDCLEF_TABLES = ("train_metadata.csv", "train.csv")
BIRDCLEF_AUDIO = ("train_audio", "train_short_audio")
TAXONOMIES = {"taxonomy.csv": ("primary_label", "scientific_name"), "eBird_Taxonomy*.csv": ("SPECIES_CODE", "SCI_NAME")}
XENO_CANTO_TABLE = "metadata.csv"
XENO_CANTO_COLUMNS = ["id", "gen", "sp", "also", "rec", "lat", "lon", "lng", "q", "file-name"]
QUALITY_RATINGS = {"A": "5", "B": "4", "C": "3", "D": "2", "E": "1"}


def read_metadata(path: Path, required: Sequence[str] = ("primary_label", "filename")) -> pd.DataFrame:
    return read_table(path, required, [*TEXT_COLUMNS, *NUMBER_COLUMNS, "scientific_name"])


def binomial(name: str) -> str:
    """Genus and species, without a subspecies."""
    return " ".join(name.casefold().split()[:2])


def scientific_names(folder: Path, metadata: pd.DataFrame) -> dict[str, str]:
    """By code, from the folder's taxonomy and its metadata."""
    tables = [read_table(p, pair)[list(pair)] for pattern, pair in TAXONOMIES.items() for p in folder.glob(pattern)]
    tables.append(metadata.reindex(columns=["primary_label", "scientific_name"], fill_value=""))
    return {code: binomial(name) for table in tables for code, name in table.itertuples(index=False) if name}


def class_names(data: DataFolder, metadata: pd.DataFrame) -> dict[str, str]:
    """The class for each code, and for each scientific name that belongs to one class alone."""
    names = pd.Series(scientific_names(data.root, metadata), dtype=str).filter(data.classes).drop_duplicates(keep=False)
    return {name: str(code) for code, name in names.items()} | {code: code for code in data.classes}


def read_extra_table(folder: Path, classes: Mapping[str, str]) -> pd.DataFrame:
    """The metadata's columns and `path`, with labels put through `classes`. A species that is no class has none."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Correct data.extra.")
    path = next((folder / name for name in BIRDCLEF_TABLES if (folder / name).is_file()), None)
    table = _read_birdclef(path, classes) if path else _read_xeno_canto(folder, classes)
    if not (table["primary_label"] != "").any():
        raise InputError(
            f"{folder}: none of its {len(table)} recordings has a class's code or scientific name. Check that the "
            "competition's folder has a taxonomy or a scientific_name column, or remove this one from data.extra."
        )
    return table.assign(filename=[path.as_posix() for path in table["path"]])


def audio_names(audio: Path, table: pd.DataFrame) -> list[str]:
    """From the `audio` folder. In 2021, a filename lacks its species' folder."""
    files = zip(table["primary_label"], table["filename"], strict=True)
    return [f"{code}/{name}" if "/" not in name and (audio / code / name).exists() else name for code, name in files]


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


def _read_xeno_canto(folder: Path, classes: Mapping[str, str]) -> pd.DataFrame:
    """Audio may lie anywhere below the folder, named by its id or as it was uploaded."""
    table = (
        _xeno_canto_records(folder)
        .reindex(columns=XENO_CANTO_COLUMNS, fill_value="")
        .fillna("")
        .astype(str)
        .drop_duplicates("id")
    )
    table["id"] = table["id"].str.removeprefix("XC").str.removesuffix(".0")
    paths = list_audio(folder, nested=True)
    by_id = {found[1]: path for path in paths if (found := re.match(r"(?:XC|(?=\d+$))(\d+)", path.stem))}
    by_name = {_letters(path.parent.name + path.name): path for path in paths}
    species = table["gen"] + " " + table["sp"]

    def to_class(name: str) -> str:
        return classes.get(binomial(name), "")

    columns: dict[str, Any] = {
        "path": [
            by_id.get(number) or by_name.get(_letters(name + upload)) or folder / f"XC{number}.mp3"
            for number, name, upload in zip(table["id"], species, table["file-name"], strict=True)
        ],
        "primary_label": species.map(to_class),
        "secondary_labels": [
            " ".join(map(to_class, re.findall(r"[A-Z][a-z]+ [a-z]+", text))) for text in table["also"]
        ],
        "author": table["rec"],
        "url": "xeno-canto.org/" + table["id"],
        "latitude": table["lat"],
        "longitude": table["lon"].where(table["lon"] != "", table["lng"]),
        "rating": table["q"].map(QUALITY_RATINGS),
    }
    if unlisted := sorted(set(paths) - set(columns["path"])):
        log.warning(
            "%s: skipping %d audio files that its metadata lacks, such as %s", folder, len(unlisted), unlisted[0]
        )
    return pd.DataFrame(columns)


def _xeno_canto_records(folder: Path) -> pd.DataFrame:
    if (folder / XENO_CANTO_TABLE).is_file():
        return read_table(folder / XENO_CANTO_TABLE, ["id", "gen", "sp"], XENO_CANTO_COLUMNS)
    pages = (read_values(path, json.loads) for path in sorted(folder.rglob("[!.]*.json")))
    lists = (page.get("recordings") for page in pages if isinstance(page, dict))
    if records := [record for found in lists if isinstance(found, list) for record in found]:
        return pd.DataFrame(records)
    raise InputError(
        f"{folder}: has no {' or '.join(BIRDCLEF_TABLES)}, and neither xeno-canto's {XENO_CANTO_TABLE} nor its JSON "
        "pages. Give data.extra the folder that holds the metadata."
    )


def _letters(text: str) -> str:
    """A downloader replaces the other characters in names."""
    return re.sub(r"[\W_]", "", text)
