"""Submitting a build once: rehearse, stage, record, send and wait."""

import logging
import secrets
from datetime import UTC, datetime

from filelock import FileLock

from kit.data.folder import DataFolder
from kit.runtime.errors import KitError
from kit.runtime.files import file_sha256
from kit.ship.build import Build
from kit.ship.dry_run import dry_run
from kit.ship.leaderboard import Leaderboard, Refused
from kit.ship.ledger import Entry, Ledger

log = logging.getLogger(__name__)


def submit(build: Build, data: DataFolder, board: Leaderboard, ledger: Ledger, again: bool = False) -> Entry:
    """Return the scored entry. A build that was sent before is waited for or looked up, unless `again`."""
    build.verify()
    notebook_sha256 = file_sha256(build.notebook)
    ledger.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(ledger.folder / f".{notebook_sha256[:16]}.lock"):
        entry = _last_arrived(notebook_sha256, board, ledger)
        if entry is None or (again and entry.state != "pending"):
            staged = _rehearse_and_stage(build, data, board)
            # Staging takes minutes, in which a submission whose reply was lost may have been listed after all.
            entry = _last_arrived(notebook_sha256, board, ledger)
            if entry is None or entry.state != "pending":
                entry = _send(build, notebook_sha256, staged, board, ledger)
        else:
            log.info("This build was submitted before, as %s, so no submission is spent", entry.tag)
        if entry.state == "pending":
            log.info("Waiting for the score. It is safe to stop: the same command goes on waiting.")
            verdict = board.wait(str(entry.reference))
            entry = ledger.record(entry, state="failed" if verdict.error else "scored", verdict=verdict)
    if entry.state == "failed":
        raise KitError(
            f"Submission {entry.tag} got no score: {entry.verdict.error}\n"
            "Submit a changed build, or use --again to spend another submission on this one."
        )
    return entry


def _last_arrived(notebook_sha256: str, board: Leaderboard, ledger: Ledger) -> Entry | None:
    """The latest submission of this notebook that reached the board."""
    for entry in reversed(ledger.entries()):
        if (entry.notebook_sha256, entry.leaderboard, entry.account) != (notebook_sha256, board.name, board.account):
            continue
        if entry.state not in ("sending", "refused"):
            return entry
        if entry.state == "sending" and (reference := board.find(entry.tag)):  # its reply was lost
            return ledger.record(entry, state="pending", reference=reference)
    return None


def _rehearse_and_stage(build: Build, data: DataFolder, board: Leaderboard) -> str:
    if board.submissions_left() < 1:
        raise KitError(
            f"The {board.name} leaderboard takes no more submissions today. The allowance renews at 00:00 UTC."
        )
    rehearsal = dry_run(build, data)
    if rehearsal.failure:
        raise KitError(f"{rehearsal.failure} Nothing was submitted.")
    log.info("The dry run passed: about %.1f min on Kaggle", rehearsal.projected_seconds / 60)
    return board.stage(build)


def _send(build: Build, notebook_sha256: str, staged: str, board: Leaderboard, ledger: Ledger) -> Entry:
    entry = Entry(
        tag=f"kit-{secrets.token_hex(5)}",
        leaderboard=board.name,
        account=board.account,
        competition=build.record.competition.slug,
        notebook_sha256=notebook_sha256,
        members=build.record.members,
        staged=staged,
        created=datetime.now(UTC),
        state="sending",
    )
    ledger.record(entry)
    try:
        return ledger.record(entry, state="pending", reference=board.send(build, staged, entry.tag))
    except Refused:
        ledger.record(entry, state="refused")
        raise
