"""The one reader of users' CSV files, as spreadsheets save them and people type them."""

import csv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from kit.data.cells import as_number, plain
from kit.runtime.errors import InputError

SEPARATORS = ",;\t"
HEADER_LINES = 20  # that are searched for the column names
MAX_TABLE_BYTES = 4 * 10**9
MAX_COLUMNS = 50_000
MAX_ROWS = 5_000_000
FILE_COLUMNS = ("filename", "file-name", "itemid", "row_id")  # whose accents must stay as the file system has them


@dataclass(frozen=True)
class Header:
    path: Path
    line: int  # from 1
    separator: str
    names: list[str]

    def read_rows(self, kinds: Mapping[int, str] | None = None) -> pd.DataFrame:
        """Those below it, by their line numbers. A column is text unless `kinds` has its place."""
        with self.path.open("rb") as file:
            if sum(block.count(b"\n") for block in iter(partial(file.read, 1 << 20), b"")) > self.line + MAX_ROWS:
                raise InputError(f"{self.path}: is over the limit of {MAX_ROWS:,} rows for a table. Split it.")
        options: dict[str, Any] = {"na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        options["dtype"] = dict.fromkeys(range(len(self.names)), "str") | dict(kinds or {})
        try:  # as text, the header is read too, so that a row with more cells than it has is an error
            rows = pd.read_csv(self.path, sep=self.separator, header=None, skiprows=self.line - (not kinds), **options)
            rows = rows.iloc[0 if kinds else 1 :].set_axis(self.names, axis="columns")
        except ValueError as error:
            raise _not_a_table(self.path, error) from error
        return rows.set_axis(range(self.line + 1, self.line + 1 + len(rows))).loc[:, rows.columns != ""]


def _not_a_table(path: Path, error: Exception) -> InputError:
    fix = "Save it as CSV in UTF-8" if isinstance(error, UnicodeError) else "Quote the cells that hold the separator"
    return InputError(f"{path}: not a CSV table ({str(error).strip()}). {fix}.")


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # with another separator, a wide line is one huge cell
        return []


def find_header(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Header:
    """The line and the separator that give most of the wanted names, in any case and with spaces for underscores."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path}: is over the limit of {MAX_TABLE_BYTES // 10**9} GB for a table. Split it.")
        with path.open(encoding="utf-8-sig") as file:
            lines = list(islice(file, HEADER_LINES)) or [""]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise _not_a_table(path, error) from error
    splits = [(number, each, _split(line, each)) for (number, line), each in product(enumerate(lines, 1), SEPARATORS)]
    wanted = {plain(name): name for name in (*optional, *required)}

    def merit(split: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        return len(wanted.keys() & {plain(cell) for cell in split[2]}), -split[0], len(split[2])

    line, separator, cells = max(splits, key=merit)
    given = [normalize("NFC", cell.strip()) for cell in cells]
    renamed = {key: name for key, name in wanted.items() if name not in given}
    header = Header(path, line, separator, [renamed.get(plain(name), name) for name in given])
    _require_columns(header, required)
    return header


def _require_columns(header: Header, required: Sequence[str]) -> None:
    path, names = header.path, pd.Index(list(filter(None, header.names)))
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path}: has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Check the file.")
    if missing := [name for name in required if name not in names]:
        raise InputError(
            f"{path}: no column named {missing[0]}; line {header.line} holds {header.names[:4]}. "
            "Put the column names on the first line, separated by commas."
        )
    if (repeated := names[names.duplicated()]).size:
        raise InputError(f"{path}: the column {repeated[0]} is there twice. Remove one.")


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Every cell as text, so that class ids such as `1139490` or `nan` survive. The index is the line number."""
    return _as_text(find_header(path, required, optional))


def _as_text(header: Header) -> pd.DataFrame:
    table = header.read_rows().apply(lambda column: column.str.strip())
    for name in table.columns:
        if name == "filename":
            table[name] = table[name].str.replace("\\", "/")
        elif name not in FILE_COLUMNS and not "".join(table[name].tolist()).isascii():
            table[name] = table[name].str.normalize("NFC")
    return table.loc[(table != "").any(axis="columns")]


def keyed(table: pd.DataFrame, key: str, path: Path) -> pd.DataFrame:
    if (repeated := table[key][table[key].duplicated()]).size:
        raise InputError(f"{path}, line {repeated.index[0]}: {repeated.iloc[0]} is there twice. Remove one.")
    return table.set_index(key)


def read_numbers(
    path: Path, key: str, columns: Sequence[str] | None = None, ignored: Sequence[str] = ()
) -> pd.DataFrame:
    """These columns, or all that are not ignored, as finite numbers indexed by the `key` column."""
    header = find_header(path, [key, *(columns or ())], ignored)
    columns = [name for name in header.names if name not in ("", key, *ignored)] if columns is None else list(columns)
    with suppress(InputError):  # a clean file is read several times as fast as text is
        table = header.read_rows({header.names.index(name): "float64" for name in columns})
        if np.isfinite(table[columns].to_numpy(float)).all():
            return table[columns].set_axis(keyed(table[key].str.strip().to_frame(), key, path).index)
    texts = _as_text(header)
    numbers = texts[columns].map(as_number).astype(float)
    for row, column in np.argwhere(~np.isfinite(numbers.to_numpy()))[:1]:
        line, name = texts.index[row], columns[column]
        raise InputError(f"{path}, line {line}: {name} is {texts.at[line, name]!r}. Put a finite number there.")
    return numbers.set_axis(keyed(texts[[key]], key, path).index)
