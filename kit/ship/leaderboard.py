"""What `submit` needs from a leaderboard."""

from typing import Protocol

from kit.data.documents import Document
from kit.runtime.errors import KitError
from kit.ship.build import Build


class Verdict(Document):
    """Scores stay as the board wrote them, because their decimals say how far they were cut."""

    public_score: str | None = None
    private_score: str | None = None
    error: str | None = None


class Refused(KitError):
    """The board answered no, so nothing was spent."""


class Leaderboard(Protocol):
    name: str
    account: str  # a build gets one score for each account

    def submissions_left(self) -> int:
        """How many more the board takes today."""

    def stage(self, build: Build) -> str:
        """Do everything that is safe to repeat, and return what `send` is to submit."""

    def send(self, build: Build, staged: str, tag: str) -> str:
        """Spend a submission, labelled with `tag`, and return the board's reference for it."""

    def find(self, tag: str) -> str | None:
        """The reference of the submission with this tag, if it arrived."""

    def wait(self, reference: str) -> Verdict:
        """Wait until the submission is scored or has failed."""
