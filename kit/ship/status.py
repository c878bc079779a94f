"""Bringing the ledger up to date, and what is left of today's allowance."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from time import sleep

from kit.runtime.errors import KitError
from kit.ship.leaderboard import Scoreboard
from kit.ship.ledger import Entry, Ledger

log = logging.getLogger(__name__)


RECHECK_S = 600


@dataclass(frozen=True)
class Allowance:
    leaderboard: str
    competition: str
    account: str | None
    submissions_left: int | None = None
    error: str | None = None  # why the board could not be read
    is_stale: bool = False  # whether that left a submission's state unknown


@dataclass(frozen=True)
class Pacing:
    """How a series of submissions uses the daily allowance."""

    keep_free: int = 0
    across_days: bool = False

    def each[Job](self, jobs: Sequence[Job], board: Scoreboard) -> Iterator[Job]:
        """Each job once there is a submission to spend on it."""
        for done, job in enumerate(jobs):
            if board.submissions_left() <= self.keep_free:
                if not self.across_days:
                    return
                log.info("Waiting, with %d to go. It is safe to stop. %s", len(jobs) - done, describe_reset())
                while board.submissions_left() <= self.keep_free:
                    sleep(RECHECK_S)
            yield job


def next_reset() -> datetime:
    return datetime.combine(datetime.now(UTC).date() + timedelta(days=1), time(), UTC)


def describe_reset() -> str:
    hours, minutes = divmod((next_reset() - datetime.now(UTC)) // timedelta(minutes=1), 60)
    return f"The allowance renews at 00:00 UTC, in {hours} h {minutes} min."


def refresh(entry: Entry, board: Scoreboard, ledger: Ledger, wait: bool = False) -> Entry:
    if entry.state == "sending" and (reference := board.find(entry.tag)):
        entry = ledger.record(entry, state="pending", reference=reference)
    if entry.state == "pending" and (verdict := board.verdict(str(entry.reference), wait)):
        entry = ledger.record(entry, state="failed" if verdict.error else "scored", verdict=verdict)
    return entry


def refresh_ledger(
    ledger: Ledger, open_board: Callable[[str, str, str | None], Scoreboard], asked: tuple[str, str], always: bool
) -> list[Allowance]:
    """Ask the ledger's boards; and the `asked` leaderboard and competition, if `always` or there is no other."""
    groups: dict[tuple[str, str, str | None], list[Entry]] = defaultdict(list)
    for entry in ledger.entries():
        groups[entry.leaderboard, entry.competition, entry.account].append(entry)
    if not groups or (always and asked not in [key[:2] for key in groups]):
        groups[*asked, None] = []
    allowances = []
    for (name, competition, account), entries in groups.items():
        try:
            board = open_board(name, competition, account)
            if account not in (None, board.account):
                raise KitError(f"You are signed in as {board.account}. Sign in as {account} to refresh these.")
            for entry in entries:
                refresh(entry, board, ledger)
            allowances.append(Allowance(name, competition, board.account, board.submissions_left()))
        except KitError as error:
            is_stale = any(entry.state in ("sending", "pending") for entry in entries)
            allowances.append(Allowance(name, competition, account, error=str(error), is_stale=is_stale))
    return allowances
