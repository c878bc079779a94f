"""A download from xeno-canto, as rows of a competition's metadata."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from kit.data.documents import read_json_values
from kit.data.tables import read_table
from kit.data.taxa import binomial
from kit.runtime.audio import list_audio

log = logging.getLogger(__name__)

XENO_CANTO_TABLE = "metadata.csv"
XENO_CANTO_COLUMNS = ["id", "gen", "sp", "also", "rec", "lat", "lon", "lng", "q", "file-name"]
QUALITY_RATINGS = {"A": "5", "B": "4", "C": "3", "D": "2", "E": "1"}


def read_xeno_canto(folder: Path, classes: Mapping[str, str]) -> pd.DataFrame | None:
    """Audio may lie anywhere below the folder, named by its id or as it was uploaded. None without metadata."""
    if (records := _read_records(folder)) is None:
        return None
    table = records.reindex(columns=XENO_CANTO_COLUMNS, fill_value="").fillna("").astype(str).drop_duplicates("id")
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


def _read_records(folder: Path) -> pd.DataFrame | None:
    if (folder / XENO_CANTO_TABLE).is_file():
        return read_table(folder / XENO_CANTO_TABLE, ["id", "gen", "sp"], XENO_CANTO_COLUMNS)
    pages = (read_json_values(path) for path in sorted(folder.rglob("[!.]*.json")))
    lists = (page.get("recordings") for page in pages if isinstance(page, dict))
    records = [record for found in lists if isinstance(found, list) for record in found]
    return pd.DataFrame(records) if records else None


def _letters(text: str) -> str:
    """A downloader replaces the other characters in names."""
    return re.sub(r"[\W_]", "", text)
