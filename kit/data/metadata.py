"""The table of training recordings, in any year's form."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kit.data.tables import read_table

TEXT_COLUMNS = ["filename", "primary_label", "secondary_labels", "author", "url", "date"]
NUMBER_COLUMNS = ["latitude", "longitude", "rating"]


def read_metadata(path: Path, required: Sequence[str] = ("primary_label", "filename")) -> pd.DataFrame:
    return read_table(path, required, [*TEXT_COLUMNS, *NUMBER_COLUMNS, "scientific_name"])


def audio_names(audio: Path, table: pd.DataFrame) -> list[str]:
    """From the `audio` folder. In 2021, a filename lacks its species' folder."""
    files = zip(table["primary_label"], table["filename"], strict=True)
    return [f"{code}/{name}" if "/" not in name and (audio / code / name).exists() else name for code, name in files]
