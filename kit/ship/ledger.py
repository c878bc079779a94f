"""The ledger: one file for each submission, written before the step that cannot be repeated."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from kit.data.documents import Artefact, read_json, write_json
from kit.ship.build import BuiltMember
from kit.ship.leaderboard import Leaderboard, Verdict

STATE_FOLDER = Path(".birdclef")


class Entry(Artefact):
    tag: str
    created: datetime
    leaderboard: str
    account: str
    competition: str
    notebook_sha256: str  # the notebook holds the plan and the manifest's hash, so this names all that was sent
    members: list[BuiltMember]
    staged: str
    state: Literal["sending", "refused", "pending", "scored", "failed"]
    reference: str | None = None
    verdict: Verdict = Verdict()


class Ledger:
    def __init__(self, state_folder: Path = STATE_FOLDER) -> None:
        self.folder = state_folder / "ledger"

    def entries(self) -> list[Entry]:
        """Oldest first."""
        return sorted((read_json(Entry, path) for path in self.folder.glob("*.json")), key=lambda entry: entry.created)

    def latest(self, notebook_sha256: str, board: Leaderboard) -> Entry | None:
        """The last submission of this notebook that the board did not refuse."""
        wanted = (notebook_sha256, board.name, board.account)
        sent = [
            entry for entry in self.entries() if (entry.notebook_sha256, entry.leaderboard, entry.account) == wanted
        ]
        return next((entry for entry in reversed(sent) if entry.state != "refused"), None)

    def record(self, entry: Entry, **changes: object) -> Entry:
        entry = entry.model_copy(update=changes)
        write_json(self.folder / f"{entry.tag}.json", entry)
        return entry
