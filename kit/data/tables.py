"""The one reader of users' CSV files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kit.runtime.errors import InputError


def read_table(path: Path, required: Sequence[str]) -> pd.DataFrame:
    """Every cell as text, so that class ids such as `1139490` or `nan` survive. The index is the line number."""
    try:
        cells = pd.read_csv(path, header=None, dtype=str, na_filter=False, skip_blank_lines=False)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise InputError(f"{path}: not a CSV table ({str(error).strip()}). Save it as UTF-8 with commas.") from error
    cells = cells.apply(lambda column: column.str.strip())
    cells.index += 1
    table = cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis="columns")
    table = table.loc[(table != "").any(axis="columns"), table.columns != ""]
    if missing := [name for name in required if name not in table.columns]:
        raise InputError(
            f"{path}: no column named {missing[0]}; the first line holds {list(table.columns[:4])}. "
            "Put the column names on the first line, separated by commas."
        )
    if (repeated := table.columns[table.columns.duplicated()]).size:
        raise InputError(f"{path}: the column {repeated[0]} is there twice. Remove one.")
    return table


def listed_labels(cell: str) -> list[str]:
    """The codes in a cell such as `['houspa', 'redava']`."""
    return re.findall(r"[\w-]+", cell)


def as_seconds(cell: str, where: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)(e-\d+)?", cell):
        raise InputError(f"{where}: {cell!r} is not a time. Write it like 75.5 or 1:15.5.")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(cell.split(":"))))


def read_numbers(path: Path, key: str, columns: Sequence[str]) -> pd.DataFrame:
    return as_numbers(read_table(path, [key, *columns])[[key, *columns]], key, path)


def keyed(table: pd.DataFrame, key: str, path: Path) -> pd.DataFrame:
    if (repeated := table[key][table[key].duplicated()]).size:
        raise InputError(f"{path}, line {repeated.index[0]}: {repeated.iloc[0]} is there twice. Remove one.")
    return table.set_index(key)


def as_numbers(table: pd.DataFrame, key: str, path: Path) -> pd.DataFrame:
    """The table that was read from `path`, as finite numbers indexed by its `key` column."""
    keys = keyed(table[[key]], key, path).index
    cells = table.drop(columns=key)
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    for row, column in np.argwhere(~np.isfinite(numbers.to_numpy()))[:1]:
        raise InputError(
            f"{path}, line {cells.index[row]}: {cells.columns[column]} is {cells.iat[row, column]!r}. "
            "Put a finite number there."
        )
    return numbers.set_index(keys)
