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
    """From the `audio` folder. In 2021 a filename lacks its species' folder, and people's own can have more."""

    def from_audio(code: str, name: str) -> str:
        if "/" not in name:
            return f"{code}/{name}" if (audio / code / name).exists() else name
        _, is_longer, rest = f"/{name}".rpartition(f"/{audio.name}/")
        return rest if is_longer and not (audio / name).exists() else name

    return list(map(from_audio, table["primary_label"].tolist(), table["filename"].tolist(), strict=True))
