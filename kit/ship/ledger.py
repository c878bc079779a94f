"""The ledger: one file for each submission, written before the step that cannot be repeated."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from kit.data.documents import Artefact, read_json, write_json
from kit.ship.build import BuiltMember
from kit.ship.leaderboard import Verdict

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

    def record(self, entry: Entry, **changes: object) -> Entry:
        entry = entry.model_copy(update=changes)
        write_json(self.folder / f"{entry.tag}.json", entry)
        return entry
