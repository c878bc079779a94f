"""What `submit` and `status` need from a leaderboard."""

from datetime import datetime
from decimal import Decimal
from typing import Literal, Protocol

from kit.data.documents import Document
from kit.runtime.errors import KitError
from kit.ship.build import Build

Part = Literal["public", "private"]

SCORING_PATIENCE_S = 12 * 3600


class Verdict(Document):
    """Scores stay as the board wrote them, because their decimals say how far they were cut."""

    public_score: str | None = None
    private_score: str | None = None
    error: str | None = None

    def score(self, part: Part) -> str | None:
        return self.public_score if part == "public" else self.private_score

    def score_range(self, part: Part = "public") -> tuple[float, float]:
        """The shown score, and the step above it within which the true one lies."""
        shown = Decimal(str(self.score(part)))
        return float(shown), 10.0 ** int(shown.as_tuple().exponent)


class Refused(KitError):
    """The board answered no, so nothing was spent."""


class Scoreboard(Protocol):
    """The part that only reads."""

    name: str
    account: str  # a build gets one score for each account

    def submissions_left(self) -> int:
        """How many more the board takes today."""

    def find(self, tag: str) -> str | None:
        """The reference of the latest submission whose tag begins like this, if one is listed."""

    def verdict(self, reference: str, wait: bool) -> Verdict | None:
        """None while the submission is neither scored nor failed."""


class Leaderboard(Scoreboard, Protocol):
    def submissions_made(self) -> int:
        """In all, whether they are listed yet or not."""

    def await_listing(self, tag: str, sent: datetime, made_before: int | None) -> str | None:
        """Like `find`, for a submission whose reply was lost. None means that it is safe to send another."""

    def check(self, build: Build) -> None:
        """Raise if the board would refuse the build, whatever the allowance."""

    def stage(self, build: Build) -> str:
        """Do everything that is safe to repeat, and return what `send` is to submit."""

    def send(self, build: Build, staged: str, tag: str) -> str:
        """Spend a submission, labelled with `tag`, and return the board's reference for it."""
