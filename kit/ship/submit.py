"""Submitting a build exactly once: check, rehearse, stage, record, send and wait."""

import logging
import secrets
from collections.abc import Collection
from datetime import UTC, datetime

from kit.data.folder import DataFolder
from kit.data.staging import exclusively
from kit.runtime.errors import KitError
from kit.ship.build import Build
from kit.ship.dry_run import require_rehearsed
from kit.ship.leaderboard import Leaderboard, Refused
from kit.ship.ledger import Entry, Ledger
from kit.ship.status import describe_reset, refresh

log = logging.getLogger(__name__)


def submit(
    build: Build, data: DataFolder, board: Leaderboard, ledger: Ledger, again: bool = False, wait: bool = True
) -> Entry:
    """The scored entry, or without `wait` perhaps a pending one.

    A build that was sent before is not sent again. With `again`, only a submission that is still under way counts.
    """
    build.verify()
    spent = {entry.tag for entry in ledger.entries() if again and entry.state in ("scored", "failed")}
    with exclusively(f"submitting {_tag_prefix(build)} as {board.account}"):
        entry = _last_arrived(build, board, ledger, spent) or (None if again else _adopt(build, board, ledger))
        if entry:
            log.info("This build was submitted before, as %s, so no submission is spent", entry.tag)
        else:
            staged = _check_and_stage(build, data, board, ledger)
            # Staging takes minutes, in which a submission whose reply was lost may have been listed after all.
            entry = _last_arrived(build, board, ledger, spent) or _send(build, staged, board, ledger)
    if wait and entry.state == "pending":
        log.info("Waiting for the score. It is safe to stop: the same command goes on waiting.")
    entry = refresh(entry, board, ledger, wait)
    if entry.state == "failed":
        raise KitError(
            f"Submission {entry.tag} got no score: {entry.verdict.error}\n"
            "Submit a changed build, or use --again to spend another submission on this one."
        )
    return entry


def _tag_prefix(build: Build) -> str:
    """It names the notebook, so that the board's own list shows what was submitted."""
    return f"kit-{build.notebook_sha256[:12]}"


def _last_arrived(build: Build, board: Leaderboard, ledger: Ledger, spent: Collection[str]) -> Entry | None:
    """The ledger's latest submission of this notebook that reached the board, unless it is one of `spent`."""
    wanted = (build.notebook_sha256, board.name, board.account)
    for entry in reversed(ledger.entries()):
        if (entry.notebook_sha256, entry.leaderboard, entry.account) != wanted or entry.state == "refused":
            continue
        if entry.state != "sending":
            return None if entry.tag in spent else entry
        if reference := board.await_listing(entry.tag, entry.created, entry.made_before):
            return ledger.record(entry, state="pending", reference=reference)
    return None


def _adopt(build: Build, board: Leaderboard, ledger: Ledger) -> Entry | None:
    """A submission of this notebook that the ledger lacks, because it came from another folder or machine."""
    reference = board.find(_tag_prefix(build))
    return ledger.record(_new_entry(build, "", board), state="pending", reference=reference) if reference else None


def _check_and_stage(build: Build, data: DataFolder, board: Leaderboard, ledger: Ledger) -> str:
    board.check(build)
    if board.submissions_left() < 1:
        raise KitError(f"The {board.name} leaderboard takes no more submissions today. {describe_reset()}")
    log.info("The dry run passed: about %.1f min on Kaggle", require_rehearsed(build, data, ledger.state) / 60)
    staged = board.stage(build)
    require_rehearsed(build, data, ledger.state)  # the commit run has just measured Kaggle's CPU
    return staged


def _new_entry(build: Build, staged: str, board: Leaderboard) -> Entry:
    return Entry(
        tag=f"{_tag_prefix(build)}-{secrets.token_hex(2)}",
        leaderboard=board.name,
        account=board.account,
        competition=build.record.competition.slug,
        notebook_sha256=build.notebook_sha256,
        members=build.record.members,
        staged=staged,
        created=datetime.now(UTC),
        state="sending",
    )


def _send(build: Build, staged: str, board: Leaderboard, ledger: Ledger) -> Entry:
    made_before = board.submissions_made()
    entry = ledger.record(_new_entry(build, staged, board), made_before=made_before)
    try:
        reference: str | None = board.send(build, staged, entry.tag)
    except Refused:
        ledger.record(entry, state="refused")
        raise
    except KitError as error:  # it may have arrived all the same
        if not (reference := board.await_listing(entry.tag, entry.created, made_before)):
            raise KitError(f"{error}\nThe submission is not listed. It is safe to repeat the command.") from error
    return ledger.record(entry, state="pending", reference=reference)
