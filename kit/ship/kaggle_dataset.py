"""A build's models as a private Kaggle dataset, uploaded once."""

import json
import logging
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from kit.data.documents import fingerprint, write_text
from kit.data.resources import STATE_FOLDER
from kit.runtime.errors import KitError
from kit.ship.build import Build
from kit.ship.kaggle_client import KaggleError, await_end, call, read_if_present, timeout_s
from kit.ship.kaggle_limits import kit_slug

log = logging.getLogger(__name__)

PROCESSING_TIMEOUTS = 60
SLOWEST_BYTES_PER_TIMEOUT = 3e6  # an upload's deadline allows for 50 kB a second
UNUSABLE = ("failed", "deleted")


def upload_dataset(api: Any, owner: str, build: Build) -> str:
    """It is named after its content, so it has no older version to be mounted. A spoilt one's name is passed over."""
    first = f"{owner}/{kit_slug(build, build.record.manifest_sha256[:12])}"
    for attempt in count(1):
        dataset = first if attempt == 1 else f"{first}-{attempt}"
        if _spoilt_note(dataset).exists() or (state := read_if_present(*_state_request(api, dataset))) in UNUSABLE:
            continue
        if state is None:
            _create(api, dataset, build)
        break
    if fault := _await_fault(api, dataset, build):
        mark_spoilt(dataset)
        raise KitError(f"Kaggle's copy of {dataset} is unusable: {fault}. Repeat the command to upload it anew.")
    return dataset


def mark_spoilt(dataset: str) -> None:
    write_text(_spoilt_note(dataset), dataset)


def _spoilt_note(dataset: str) -> Path:
    return STATE_FOLDER / "spoilt" / fingerprint(dataset)


def _state_request(api: Any, dataset: str) -> tuple[str, Callable[[], str]]:
    return f"Reading the state of {dataset}", partial(api.dataset_status, dataset)


def _create(api: Any, dataset: str, build: Build) -> None:
    """`build` is a snapshot, so its folder holds no strays, and may be written to."""
    size = sum(build.dataset_files().values())
    log.info("Uploading the private dataset %s (%.0f MB)", dataset, size / 2**20)
    metadata = {"id": dataset, "title": dataset.partition("/")[2], "licenses": [{"name": "other"}]}
    write_text(build.dataset / "dataset-metadata.json", json.dumps(metadata))
    create = partial(api.dataset_create_new, str(build.dataset), public=False, quiet=True, dir_mode="zip")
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


def _await_fault(api: Any, dataset: str, build: Build) -> str | None:
    """Wait until the dataset is processed, and say what is wrong with it. The commit run checks each file's hash."""
    patience_s = PROCESSING_TIMEOUTS * timeout_s()
    state = await_end(*_state_request(api, dataset), lambda state: state in ("ready", *UNUSABLE), patience_s)
    if state != "ready":
        return f"its state is {state}" if state else f"it is still being processed after {patience_s / 60:.0f} min"
    listed = {name.partition("/")[0].removesuffix(".zip") for name in _listed_files(api, dataset)}
    missing = sorted({name.partition("/")[0] for name in build.dataset_files()} - listed)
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
