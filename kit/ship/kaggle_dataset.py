"""A build's models as a private Kaggle dataset, uploaded once."""

import json
import logging
import shutil
import tempfile
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from kit.data.documents import write_text
from kit.runtime.errors import KitError
from kit.ship.build import Build
from kit.ship.kaggle_client import KaggleError, await_end, call, read_if_present, timeout_s
from kit.ship.kaggle_limits import kit_slug

log = logging.getLogger(__name__)

PROCESSING_PATIENCE_S = 3600
SLOWEST_BYTES_PER_TIMEOUT = 3e6  # an upload's deadline allows for 50 kB a second
UNUSABLE = ("failed", "deleted")


def upload_dataset(api: Any, owner: str, build: Build) -> str:
    """It is named after its content, so it has no older version to be mounted. A spoilt one's name is passed over."""
    first = f"{owner}/{kit_slug(build, build.record.manifest_sha256[:12])}"
    for attempt in count(1):
        dataset = first if attempt == 1 else f"{first}-{attempt}"
        if (state := _state(api, dataset)) is None:
            _create(api, dataset, build)
        if not (fault := state if state in UNUSABLE else _await_fault(api, dataset, build)):
            break
        if state is None:
            raise KitError(f"Kaggle's copy of {dataset} is unusable: {fault}. Repeat the command to upload it anew.")
    return dataset


def _state(api: Any, dataset: str) -> str | None:
    return read_if_present(f"Reading the state of {dataset}", lambda: api.dataset_status(dataset))


def _create(api: Any, dataset: str, build: Build) -> None:
    slug, files = dataset.partition("/")[2], build.dataset_files()
    log.info("Uploading the private dataset %s (%.0f MB)", dataset, sum(files.values()) / 2**20)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name in files:  # and nothing else that has found its way into the folder
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(build.dataset / name, Path(scratch, name))
        metadata = {"id": dataset, "title": slug, "licenses": [{"name": "other"}]}
        write_text(Path(scratch, "dataset-metadata.json"), json.dumps(metadata))
        create = partial(api.dataset_create_new, scratch, public=False, quiet=True, dir_mode="zip")
        try:
            reply = call(f"Uploading {dataset}", create, timeout_s() * sum(files.values()) / SLOWEST_BYTES_PER_TIMEOUT)
            if reply.error or reply.status.lower() != "ok":
                raise KaggleError(
                    f"Kaggle refused the dataset {dataset}: {reply.error or reply.status or 'it gave no reason'}\n"
                    "Look at your datasets and their quota on Kaggle's website, then repeat the command."
                )
        except KaggleError:
            # After a lost reply it exists all the same, and the client's own second try is told that it is in use.
            if _state(api, dataset) is None:
                raise


def _await_fault(api: Any, dataset: str, build: Build) -> str | None:
    """Wait until the dataset is processed, and say what is wrong with it. The commit run checks each file's hash."""
    action, request = f"Reading the state of {dataset}", partial(api.dataset_status, dataset)
    state = await_end(action, request, lambda state: state in ("ready", *UNUSABLE), PROCESSING_PATIENCE_S)
    if state is None:
        raise KitError(f"Kaggle is still processing the dataset {dataset}. Repeat the command later.")
    if state != "ready":
        return f"its state is {state}"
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
