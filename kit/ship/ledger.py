"""The ledger: one file for each submission, written before the step that cannot be repeated."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from kit.data.documents import Artefact, read_json, write_json
from kit.data.resources import STATE_FOLDER
from kit.plan.post import Post
from kit.ship.build import BuiltMember
from kit.ship.leaderboard import Verdict


class Entry(Artefact, Post):
    tag: str
    created: datetime
    leaderboard: str
    account: str
    competition: str
    notebook_sha256: str  # the notebook holds the plan and the manifest's hash, so this names all that was sent
    members: list[BuiltMember]
    probe_of: str | None = None  # the plain notebook's hash
    staged: str
    state: Literal["sending", "lost", "refused", "pending", "scored", "failed"]
    again: bool = False
    made_before: int | None = None  # the board's count of the team's submissions just before this one
    reference: str | None = None
    verdict: Verdict = Verdict()

    @property
    def is_spent(self) -> bool:
        return self.state in ("pending", "scored", "failed")

    @property
    def board(self) -> tuple[str, ...]:
        """Scores compare within one. Kaggle's is the same for every account, and each solution has a local one."""
        return self.leaderboard, self.competition, *[self.account] * (self.leaderboard == "local")


def on_latest_board(entries: Sequence[Entry], leaderboard: str | None) -> list[Entry]:
    """Those on the board of the last entry, or of the last with this leaderboard."""
    named = [entry for entry in entries if leaderboard in (None, entry.leaderboard)]
    return [entry for entry in named if entry.board == named[-1].board]


class Ledger:
    def __init__(self, state: Path = STATE_FOLDER) -> None:
        self.state, self.folder = state, state / "ledger"

    def entries(self) -> list[Entry]:
        """Oldest first."""
        return sorted((read_json(Entry, path) for path in self.folder.glob("*.json")), key=lambda entry: entry.created)

    def record(self, entry: Entry, **changes: object) -> Entry:
        entry = entry.model_copy(update=changes)
        write_json(self.folder / f"{entry.tag}.json", entry)
        return entry
