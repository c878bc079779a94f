"""Putting a build on Kaggle, privately: its dataset, then its notebook."""

import json
import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any

from kit.data.documents import write_text
from kit.runtime.errors import KitError
from kit.ship.build import NOTEBOOK_FILE, Build
from kit.ship.execute import log_tail
from kit.ship.kaggle_client import call, poll, read, read_if_present

log = logging.getLogger(__name__)

SLUG_PREFIX_LENGTH = 30  # Kaggle allows 50 characters in all
PROCESSING_PATIENCE_S = 3600
COMMIT_PATIENCE_S = 3 * 3600
ENDED = {"COMPLETE", "ERROR", "CANCEL_REQUESTED", "CANCEL_ACKNOWLEDGED"}


def upload_dataset(api: Any, owner: str, build: Build) -> str:
    """The dataset is named after its content, so it is sent once and has no older version to be mounted."""
    slug = f"{build.record.competition.slug[:SLUG_PREFIX_LENGTH]}-kit-{build.record.manifest_sha256[:12]}"
    dataset = f"{owner}/{slug}"

    def status() -> str | None:
        return read_if_present(f"Reading the state of {dataset}", lambda: api.dataset_status(dataset))

    if status() in (None, "deleted"):
        log.info("Uploading the private dataset %s", dataset)
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(build.dataset, Path(scratch, slug))
            metadata = {"id": dataset, "title": slug, "licenses": [{"name": "other"}]}
            write_text(folder / "dataset-metadata.json", json.dumps(metadata))
            reply = call(
                f"Uploading {dataset}",
                lambda: api.dataset_create_new(str(folder), public=False, quiet=True, dir_mode="zip"),
            )
        # The client repeats a call whose reply was lost, and is then told that its own new dataset is in use.
        if (reply.error or reply.status.lower() != "ok") and status() in (None, "deleted"):
            raise KitError(f"Kaggle refused the dataset {dataset}: {reply.error or reply.status}")
    settled = poll(lambda: state if (state := status()) in ("ready", "failed") else None, PROCESSING_PATIENCE_S)
    if settled == "failed":
        raise KitError(f"Kaggle failed to process the dataset {dataset}. Delete it on the website, and submit again.")
    if settled is None:
        raise KitError(f"Kaggle is still processing the dataset {dataset}. Repeat the command later.")
    return dataset


def push_notebook(api: Any, owner: str, build: Build, dataset: str) -> str:
    """Push a new version, wait for its commit run, and return `owner/slug/version`."""
    competition = build.record.competition.slug
    slug = f"{competition[:SLUG_PREFIX_LENGTH]}-kit-notebook"
    metadata = {
        "id": f"{owner}/{slug}",
        "title": slug,
        "code_file": NOTEBOOK_FILE,
        "language": "python",
        "kernel_type": "notebook",
        "is_private": True,
        "enable_gpu": False,
        "enable_tpu": False,
        "enable_internet": False,
        "dataset_sources": [dataset],
        "competition_sources": [competition],
    }
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(build.notebook, scratch)
        write_text(Path(scratch, "kernel-metadata.json"), json.dumps(metadata))
        reply = call(f"Pushing {slug}", lambda: api.kernels_push(scratch))
    if reply.error or not reply.version_number:
        raise KitError(f"Kaggle refused the notebook {owner}/{slug}: {reply.error or 'it made no new version'}")
    if dropped := [*(reply.invalid_dataset_sources or []), *(reply.invalid_competition_sources or [])]:
        raise KitError(f"Kaggle did not attach {', '.join(dropped)}. Accept the competition's rules, and submit again.")
    version = f"{owner}/{slug}/{reply.version_number}"
    log.info("Pushed the private notebook %s; waiting for its commit run", version)
    _await_commit_run(api, version)
    return version


def _await_commit_run(api: Any, version: str) -> None:
    def ended() -> Any:
        run = read_if_present(f"Reading the state of {version}", lambda: api.kernels_status(version))
        return run if run is not None and run.status.name in ENDED else None

    run = poll(ended, COMMIT_PATIENCE_S)
    if run is None:
        raise KitError(f"The commit run of {version} has not ended, and nothing was submitted. Try again later.")
    if run.status.name != "COMPLETE":
        log_text = _plain_log(read(f"Reading the log of {version}", lambda: api.kernels_logs(version)))
        raise KitError(
            f"The commit run of {version} ended as {run.status.name}, so nothing was submitted. "
            f"{run.failure_message or ''}\n{log_tail(log_text)}"
        )


def _plain_log(text: str) -> str:
    try:
        return "".join(record["data"] for record in json.loads(text))
    except ValueError:
        return text
