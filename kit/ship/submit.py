"""Submitting a build exactly once: check, rehearse, stage, record, send and wait."""

import logging
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kit.data.documents import fingerprint, read_json, write_json
from kit.data.folder import DataFolder
from kit.data.resources import cache_folder
from kit.data.staging import exclusively
from kit.plan.cost import TooSlow
from kit.runtime.errors import KitError
from kit.ship.build import Build, open_build, snapshot
from kit.ship.dry_run import Projection, project_recorded, project_rehearsed
from kit.ship.leaderboard import SCORING_PATIENCE_S, Leaderboard, Refused
from kit.ship.ledger import Entry, Ledger
from kit.ship.status import describe_reset, refresh

log = logging.getLogger(__name__)


class NoScore(KitError):
    """A submission was spent, and failed."""

    def __init__(self, entry: Entry) -> None:
        self.cause = f"Submission {entry.tag} got no score: {entry.verdict.error}"
        super().__init__(
            f"{self.cause}\nSubmit a changed build, or use --again to spend another submission on this one."
        )


def submit(
    build: Build, data: DataFolder, board: Leaderboard, ledger: Ledger, again: bool = False, wait: bool = True
) -> Entry:
    """The scored entry, or without `wait` perhaps a pending one.

    A build that was sent before is not sent again. With `again`, only a submission that is still under way counts.
    """
    (build := open_build(build.folder)).verify()  # as it is now, so that its record and its hash belong together
    entry = Attempt(build, board, ledger, again).send_once(data)
    if wait and entry.state == "pending":
        log.info("Waiting for the score. It is safe to stop: the same command goes on waiting.")
    entry = refresh(entry, board, ledger, wait)
    if entry.state == "failed":
        raise NoScore(entry)
    return entry


@dataclass
class Attempt:
    build: Build
    board: Leaderboard
    ledger: Ledger
    again: bool
    superseded: set[str] = field(default_factory=set)  # the tags that `again` is to add to

    @property
    def prefix(self) -> str:
        """Of each tag. It names the notebook, so that the board's own list shows what was submitted."""
        return f"kit-{self.build.notebook_sha256[:12]}"

    @property
    def workplace(self) -> Path:
        """Shared by this user's commands in every folder, and used by the one that holds the lock."""
        return cache_folder() / "submitting" / fingerprint(self.prefix, self.board.account)

    @property
    def last_sent(self) -> Path:
        return self.workplace.with_suffix(".json")

    def send_once(self, data: DataFolder) -> Entry:
        self.superseded = {entry.tag for entry in self._entries() if self.again and self._has_ended(entry)}
        with exclusively(f"submitting {self.prefix} as {self.board.account}") as has_waited:
            if not has_waited:
                self.last_sent.unlink(missing_ok=True)
            if entry := self._earlier():
                more = " To submit it anew, repeat the command once that has ended." if self.again else ""
                log.info("This build was submitted before, as %s, so no submission is spent.%s", entry.tag, more)
                return entry
            self.board.check(self.build)
            if self.board.submissions_left() < 1:
                raise KitError(f"The {self.board.name} leaderboard takes no more submissions today. {describe_reset()}")
            with snapshot(self.build, self.workplace) as frozen:
                staged = self._stage(frozen, data)
                # Staging takes minutes, in which a lost submission or a teammate's may have been listed.
                return self._earlier() or self._send(frozen, staged)

    def _entries(self) -> list[Entry]:
        """The ledger's for this notebook and board, newest first."""
        wanted = (self.build.notebook_sha256, self.board.name, self.board.account)
        return [e for e in reversed(self.ledger.entries()) if (e.notebook_sha256, e.leaderboard, e.account) == wanted]

    def _has_ended(self, entry: Entry) -> bool:
        """Not if `again` made it and its outcome is news, because this may be the repeat of a stopped command."""
        if entry.state != "pending":
            return entry.state in ("scored", "failed")
        if self.board.verdict(str(entry.reference), wait=False):
            return not entry.again
        return datetime.now(UTC) - entry.created > timedelta(seconds=SCORING_PATIENCE_S)

    def _earlier(self) -> Entry | None:
        """A submission that makes this one needless: in the ledger, by another command, or on the board."""
        entries = self._entries()
        if self.last_sent.is_file() and (other := read_json(Entry, self.last_sent)).tag not in [e.tag for e in entries]:
            entries.insert(0, other)
        for entry in entries:
            if entry.tag in self.superseded:
                return None
            if entry.is_spent:
                return entry
            if entry.state == "sending" and (
                reference := self.board.await_listing(entry.tag, entry.created, entry.made_before)
            ):
                return self.ledger.record(entry, state="pending", reference=reference)
        if not self.again and (reference := self.board.find(self.prefix)):
            return self.ledger.record(self._new_entry("found", ""), state="pending", reference=reference)
        return None

    def _stage(self, build: Build, data: DataFolder) -> str:
        """A commit run is free, and measures Kaggle's CPU. So while few have, they may still overturn a failure."""
        if not (projection := project_rehearsed(build, data, self.ledger.state)).slowdown.is_provisional:
            _require_fit(projection)
        log.info("By the dry run, Kaggle will take about %.1f min", projection.seconds / 60)
        staged = self.board.stage(build)
        _require_fit(project_recorded(build, self.ledger.state))
        return staged

    def _new_entry(self, kind: str, staged: str) -> Entry:
        return Entry(
            **self.build.record.post_settings(),
            tag=f"{self.prefix}-{kind}{secrets.token_hex(2)}",
            leaderboard=self.board.name,
            account=self.board.account,
            competition=self.build.record.competition.slug,
            notebook_sha256=self.build.notebook_sha256,
            members=self.build.record.members,
            probe_of=self.build.record.probe_of,
            staged=staged,
            created=datetime.now(UTC),
            state="sending",
            again=self.again,
        )

    def _send(self, build: Build, staged: str) -> Entry:
        made_before = self.board.submissions_made()
        for earlier in self._entries():
            if earlier.state == "sending":
                self.ledger.record(earlier, state="lost")
        entry = self.ledger.record(self._new_entry("", staged), made_before=made_before)
        write_json(self.last_sent, entry)
        try:
            reference: str | None = self.board.send(build, staged, entry.tag)
        except Refused:
            write_json(self.last_sent, self.ledger.record(entry, state="refused"))
            raise
        except KitError as error:  # it may have arrived all the same
            if not (reference := self.board.await_listing(entry.tag, datetime.now(UTC), made_before)):
                raise KitError(f"{error}\nThe submission is not listed. It is safe to repeat the command.") from error
        return self.ledger.record(entry, state="pending", reference=reference)


def _require_fit(projection: Projection) -> None:
    if projection.failure:
        raise TooSlow(f"{projection.failure} Nothing was submitted.")
