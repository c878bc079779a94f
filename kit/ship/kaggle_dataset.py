"""A build's models in private Kaggle datasets, each uploaded once."""

import json
import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from kit.data.documents import Document, fingerprint, read_json, write_json, write_text
from kit.data.resources import STATE_FOLDER
from kit.runtime.errors import KitError
from kit.runtime.mounts import MANIFEST_FILE, MODELS_FOLDER, dataset_parts
from kit.ship.build import Build
from kit.ship.kaggle_client import KaggleError, await_end, call, read_if_present, timeout_s
from kit.ship.kaggle_limits import kit_slug

log = logging.getLogger(__name__)

UPLOADS_FOLDER = STATE_FOLDER / "uploads"
METADATA_FILE = "dataset-metadata.json"
MAX_REUSED = 8
PROCESSING_TIMEOUTS = 60
SLOWEST_BYTES_PER_TIMEOUT = 3e6  # an upload's deadline allows for 50 kB a second
UNUSABLE = ("failed", "deleted")


class Upload(Document):
    dataset: str
    parts: dict[str, str]  # a fingerprint of each wheel, model and manifest in it


def provide_datasets(api: Any, owner: str, build: Build) -> list[str]:
    """Datasets that together hold the build. Only the parts that no earlier upload has are sent.

    `build` is a snapshot, so its folder holds no strays, and is ours to change.
    """
    wanted = {part: fingerprint(hashes) for part, hashes in dataset_parts(build.dataset).items()}
    wanted[MANIFEST_FILE] = build.record.manifest_sha256
    missing, datasets = dict(wanted), list[str]()
    uploads = [read_json(Upload, path) for path in sorted(UPLOADS_FOLDER.glob("*.json")) if build.record.spans_datasets]
    for upload in sorted(uploads, key=lambda upload: -len(upload.parts.items() & wanted.items())):
        shared, name = upload.parts.items() & missing.items(), upload.dataset
        is_ours = name.startswith(f"{owner}/") and not _spoilt_note(name).exists()
        if shared and is_ours and len(datasets) < MAX_REUSED and read_if_present(*_state_request(api, name)) == "ready":
            datasets.append(name)
            missing = dict(missing.items() - shared)
    if missing:
        missing[MANIFEST_FILE] = wanted[MANIFEST_FILE]  # by which the notebook knows a dataset of the kit's
        for path in (build.dataset / part for part in wanted.keys() - missing.keys()):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        with suppress(OSError):  # empty, it would be sent as an empty archive
            (build.dataset / MODELS_FOLDER).rmdir()
        content = fingerprint(missing) if datasets else build.record.manifest_sha256
        datasets.append(dataset := _upload(api, f"{owner}/{kit_slug(build, content[:12])}", build.dataset))
        write_json(UPLOADS_FOLDER / f"{fingerprint(dataset)}.json", Upload(dataset=dataset, parts=missing))
    return datasets


def _upload(api: Any, first: str, folder: Path) -> str:
    """It is named after its content, so it has no older version to be mounted. A spoilt one's name is passed over."""
    for attempt in count(1):
        dataset = first if attempt == 1 else f"{first}-{attempt}"
        if _spoilt_note(dataset).exists() or (state := read_if_present(*_state_request(api, dataset))) in UNUSABLE:
            continue
        if state is None:
            _create(api, dataset, folder)
        break
    if fault := _await_fault(api, dataset, folder):
        mark_spoilt(dataset)
        raise KitError(f"Kaggle's copy of {dataset} is unusable: {fault}. Repeat the command to upload it anew.")
    return dataset


def mark_spoilt(dataset: str) -> None:
    write_text(_spoilt_note(dataset), dataset)


def _spoilt_note(dataset: str) -> Path:
    return STATE_FOLDER / "spoilt" / fingerprint(dataset)


def _state_request(api: Any, dataset: str) -> tuple[str, Callable[[], str]]:
    return f"Reading the state of {dataset}", partial(api.dataset_status, dataset)


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and path.name != METADATA_FILE]


def _create(api: Any, dataset: str, folder: Path) -> None:
    size = sum(path.stat().st_size for path in _files(folder))
    log.info("Uploading the private dataset %s (%.0f MB)", dataset, size / 2**20)
    metadata = {"id": dataset, "title": dataset.partition("/")[2], "licenses": [{"name": "other"}]}
    write_text(folder / METADATA_FILE, json.dumps(metadata))
    create = partial(api.dataset_create_new, str(folder), public=False, quiet=True, dir_mode="zip")
    try:
        reply = call(f"Uploading {dataset}", create, timeout_s() * size / SLOWEST_BYTES_PER_TIMEOUT)
        if reply.error or reply.status.lower() != "ok":
            raise KaggleError(
                f"Kaggle refused the dataset {dataset}: {reply.error or reply.status or 'it gave no reason'}\n"
                "Look at your datasets and their quota on Kaggle's website, then repeat the command."
            )
    except KaggleError:
        # After a lost reply it exists all the same, and the client's own second try is told that it is in use.
        if read_if_present(*_state_request(api, dataset)) is None:
            raise


def _await_fault(api: Any, dataset: str, folder: Path) -> str | None:
    """Wait until the dataset is processed, and say what is wrong with it. The commit run checks each file's hash."""
    patience_s = PROCESSING_TIMEOUTS * timeout_s()
    state = await_end(*_state_request(api, dataset), lambda state: state in ("ready", *UNUSABLE), patience_s)
    if state != "ready":
        return f"its state is {state}" if state else f"it is still being processed after {patience_s / 60:.0f} min"
    listed = {name.partition("/")[0].removesuffix(".zip") for name in _listed_files(api, dataset)}
    missing = sorted({path.relative_to(folder).parts[0] for path in _files(folder)} - listed)
    return f"it lacks {missing[0]}" if listed and missing else None


def _listed_files(api: Any, dataset: str) -> list[str]:
    """Empty while Kaggle has no list to give."""
    names: list[str] = []
    token = None
    while page := read_if_present(f"Listing {dataset}", partial(api.dataset_list_files, dataset, token, 200)):
        names += [file.name for file in page.files or []]
        if not (token := page.next_page_token):
            return names
    return []
