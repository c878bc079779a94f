"""TOML and JSON files, validated where they enter."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from kit.data.typed import read_text, read_toml_values
from kit.runtime.errors import InputError
from kit.runtime.files import replacing


class Document(BaseModel):
    """Frozen, and strict about its keys, so that a misspelt one fails on load."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Artefact(Document):
    """A document that users keep, and that every later release must open."""

    format: int = 1

    @field_validator("format")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != 1:
            raise ValueError(f"this release reads format 1, not {version}; upgrade birdclef-kit")
        return version


def read_json_values(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise InputError(f"{path}: cannot be parsed ({error}). Restore it from a copy.") from error


def validate[D: Document](kind: type[D], values: Mapping[str, Any], source: object) -> D:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = "; ".join(_describe(fault) for fault in error.errors())
        raise InputError(f"{source}: {faults}.") from error


def _describe(fault: Mapping[str, Any]) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{key} is not a setting: check its spelling, or remove it"
    if fault["type"] == "missing":
        return f"{key} is missing: add it"
    if fault["type"] == "list_type" and isinstance(fault["input"], dict):
        return f"{key} is one table, and should be a list of them: write [[{key}]]"
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    return f"{key} is {fault['input']!r}: {fault['msg'].replace('Input', 'it', 1)}"


def read_toml[D: Document](kind: type[D], path: Path) -> D:
    return validate(kind, read_toml_values(path), path)


def read_json[D: Document](kind: type[D], path: Path) -> D:
    return validate(kind, read_json_values(path), path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(text.encode())


def write_json(path: Path, document: Document) -> None:
    write_text(path, document.model_dump_json(indent=2) + "\n")


def fingerprint(*values: object) -> str:
    """A short name for JSON values, which changes when they do."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
