"""A build's notebook as a new version of a private one on Kaggle, and that version's commit run."""

import json
import logging
import math
import shutil
import tempfile
from pathlib import Path
from typing import Any

from kit.data.documents import fingerprint, write_text
from kit.data.resources import STATE_FOLDER
from kit.plan.speed import keep_reading
from kit.runtime.errors import KitError, WrongDataset
from kit.ship.build import NOTEBOOK_FILE, Build
from kit.ship.execute import log_tail
from kit.ship.kaggle_client import KaggleError, await_end, read
from kit.ship.kaggle_dataset import mark_spoilt
from kit.ship.kaggle_limits import kit_slug

log = logging.getLogger(__name__)

PUSH_ATTEMPTS = 2  # a repeat spends no submission, but takes one of the account's five running notebooks
COMMIT_PATIENCE_S = 3 * 3600
ENDED = {"COMPLETE", "ERROR", "CANCEL_REQUESTED", "CANCEL_ACKNOWLEDGED"}
SOURCE_KINDS = ("dataset", "competition", "kernel", "model")


def commit_notebook(api: Any, owner: str, build: Build, datasets: list[str]) -> str:
    """Return `owner/slug/version` once its commit run has passed. A command that was stopped goes on waiting."""
    note = STATE_FOLDER / "pushed" / fingerprint(build.notebook_sha256, sorted(datasets))
    if not note.is_file():
        write_text(note, _push(api, owner, build, datasets))
    version = note.read_text(encoding="utf-8")
    log.info("Waiting for the commit run of the private notebook %s", version)
    try:
        action = f"Reading the state of {version}"
        run = await_end(
            action, lambda: api.kernels_status(version), lambda r: r.status.name in ENDED, COMMIT_PATIENCE_S
        )
    except KaggleError as error:
        if not error.may_pass:
            note.unlink()
        raise
    note.unlink()
    if run is None:
        raise KitError(f"The commit run of {version} has not ended, and nothing was submitted. Try again later.")
    log_text = _read_log(api, version)
    keep_reading(version, log_text)
    if run.status.name != "COMPLETE":
        advice = "Mend what this says, and repeat the command."
        if f"{WrongDataset.__name__}: " in log_text:
            for dataset in datasets:
                mark_spoilt(dataset)
            advice = "Repeat the command to upload the dataset anew."
        raise KaggleError(
            f"The commit run of {version} ended as {run.status.name}. {run.failure_message or ''}\n"
            f"{log_tail(log_text)}\nNothing was submitted. {advice}"
        )
    return version


def _push(api: Any, owner: str, build: Build, datasets: list[str]) -> str:
    competition, slug = build.record.competition, kit_slug(build, "notebook")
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
        "dataset_sources": datasets,
        "competition_sources": [competition.slug],
    }
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(build.notebook, scratch)
        write_text(Path(scratch, "kernel-metadata.json"), json.dumps(metadata))
        limit_s = str(math.ceil(competition.limit_s))  # a longer commit run could not be submitted
        reply = read(f"Pushing {slug}", lambda: api.kernels_push(scratch, limit_s), PUSH_ATTEMPTS)
    if reply.error or not reply.version_number:
        raise KaggleError(
            f"Kaggle refused the notebook {owner}/{slug}: {reply.error or 'it made no new version'}\n"
            "Look at your notebooks on Kaggle's website, where five can run at once, then repeat the command."
        )
    if dropped := [name for kind in SOURCE_KINDS for name in getattr(reply, f"invalid_{kind}_sources") or []]:
        raise KaggleError(
            f"Kaggle did not attach {', '.join(dropped)} to the notebook. Check that you have accepted the "
            "competition's rules, and repeat the command in a few minutes."
        )
    return f"{owner}/{slug}/{reply.version_number}"


def _read_log(api: Any, version: str) -> str:
    """Without it the commit run's outcome still stands."""
    try:
        text = read(f"Reading the log of {version}", lambda: api.kernels_logs(version))
    except KaggleError as error:
        log.warning("%s", error)
        return ""
    try:
        return "".join(record["data"] for record in json.loads(text))
    except ValueError, LookupError, TypeError:
        return text
