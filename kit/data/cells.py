"""Numbers, times and lists of labels in a table's cells."""

import math
import re
from unicodedata import normalize

from kit.runtime.errors import InputError

NOTHING = {"", "-", "?", "na", "n/a", "nan", "none", "null", "unknown"}


def is_blank(cell: str) -> bool:
    return cell.casefold() in NOTHING


def as_number(cell: str) -> float:
    """NaN if it is none. For values that never reach 1,000, in which a comma can only be a decimal point."""
    try:
        return float(normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").replace(",", "."))
    except ValueError:
        return math.nan


def as_amount(cell: str, where: str) -> float:
    """The same for values of any size."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        low, high = cell.replace(",", "."), cell.replace(",", "")
        raise InputError(f"{where}: {cell} can be read in two ways. Write {low} or {high}.")
    return as_number(cell)


def as_seconds(cell: str, where: str) -> float:
    parts = cell.split(":")
    values = list(map(as_number, parts)) if len(parts) > 1 else [as_amount(cell, where)]
    if len(parts) > 3 or not all(0 <= value < math.inf for value in values):
        raise InputError(f"{where}: {cell!r} is not a time. Write it like 75.5 or 1:15.5.")
    return sum(value * 60**place for place, value in enumerate(reversed(values)))


def listed_labels(cell: str) -> list[str]:
    """The codes in a cell such as `['houspa', 'redava']`, whatever joins them."""
    return re.findall(r"[\w-]+", cell)


def plain(name: str) -> str:
    """The same for names that differ only in how they were typed."""
    return re.sub(r"[\s_-]+", "_", normalize("NFKC", name).casefold().strip().removesuffix("."))
