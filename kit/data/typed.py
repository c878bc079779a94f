"""Text files as people type them: TOML with Python's words, decimal commas and Windows paths."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from kit.runtime.errors import InputError

MAX_TEXT_BYTES = 500 * 10**6
NONE = "-nan"  # TOML has no null, so it passes the parser as a float that nobody types
WORDS = {"none": NONE, "null": NONE, "true": "true", "false": "false"}
TOKEN = re.compile(
    "|".join(
        [
            r'"""(?s:.*?)"""',
            r"'{3}(?s:.*?)'{3}|'.*?'",
            r"#.*|^[ \t]*\[[\w.]+\]",
            r'"(?:[^"\\\n]|\\[\\"]|\\u[0-9a-f]{4})*"(?=\s*(?:[,.=#}\]]|$))',
            r'(?P<path>"[^"\n]*")',  # no setting has a use for a tab or a line break, so "data\new" is one
            r"(?<![\w.-])(?P<word>none|null|true|false)(?![\w.-]|[ \t]*=)",
            r"(?<==)[ \t]*(?![1-9]\d{0,2},\d{3}\b)(?P<number>-?\d+,\d+(?:e-?\d+)?)(?=[ \t]*(?:#|$))",
            r"(?P<space>\N{NO-BREAK SPACE})",
        ]
    ),
    re.IGNORECASE | re.MULTILINE,
)


def with_slashes(path: object) -> str:
    return str(path).replace("\\", "/")


def _as_place(path: Path) -> Path:
    return Path(os.path.expanduser(with_slashes(path)))  # noqa: PTH111 (pathlib's raises for an unknown user)


UserPath = Annotated[Path, AfterValidator(_as_place)]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: is over the limit of {MAX_TEXT_BYTES // 10**6} MB for text. Check the path.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path}: is not text in UTF-8. Check the path, or save it as UTF-8.") from error


def _as_toml(token: re.Match[str]) -> str:
    if token["path"]:
        return with_slashes(token["path"])
    if token["word"]:
        return WORDS[token["word"].lower()]
    if token["number"]:
        return token["number"].replace(",", ".")
    return " " if token["space"] else token[0]


def parse_toml(text: str) -> dict[str, Any]:
    return tomllib.loads(
        TOKEN.sub(_as_toml, text), parse_float=lambda number: None if number == NONE else float(number)
    )


def read_toml_values(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(text := read_text(path))
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        lines = text.rstrip().split("\n")
        number = min(int(found[0]), len(lines)) if (found := re.search(r"\d+", place)) else len(lines)
        raise InputError(
            f"{path}, line {number}: {lines[number - 1].strip()[:80]!r} cannot be parsed ({cause}). Give each key "
            """once, as in lr = 0.001, epochs = 1000 or data = "my data", with straight quotes."""
        ) from error
