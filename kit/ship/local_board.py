"""A leaderboard on this machine, for any folder with test soundscapes and a solution.csv."""

import tempfile
from datetime import UTC, date, datetime
from decimal import ROUND_DOWN, Decimal
from pathlib import Path

import pandas as pd

from kit.data.documents import Artefact, fingerprint, read_json, write_json
from kit.data.folder import DataFolder
from kit.data.metrics import METRICS, SOLUTION_FILE
from kit.data.resources import STATE_FOLDER
from kit.runtime.errors import InputError, KitError
from kit.runtime.files import file_sha256
from kit.runtime.rows import row_stem
from kit.ship.build import Build
from kit.ship.execute import execute_notebook
from kit.ship.leaderboard import Verdict


class LocalSubmission(Artefact):
    day: date
    verdict: Verdict


def split_by_file(truth: pd.DataFrame, public_share: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The public and the private rows. The files' names alone decide, so the split never changes."""
    stems = truth.index.map(row_stem)
    shuffled = sorted(set(stems), key=fingerprint)
    is_public = stems.isin(shuffled[: max(1, round(public_share * len(shuffled)))])
    return truth[is_public], truth[~is_public]


def truncate(score: float | None, decimals: int) -> str | None:
    """Cut off, as Kaggle does, once the last bits of floating-point error are rounded away."""
    return None if score is None else str(Decimal(f"{score:.12f}").quantize(Decimal(10) ** -decimals, ROUND_DOWN))


class LocalScoreboard:
    """What has been submitted against one solution, whose hash is the account."""

    name = "local"

    def __init__(self, account: str, daily_submissions: int, state: Path = STATE_FOLDER) -> None:
        self.account, self.daily_submissions, self.folder = account, daily_submissions, state / "local" / account

    def submissions_left(self) -> int:
        days = [read_json(LocalSubmission, path).day for path in self.folder.glob("*.json")]
        return self.daily_submissions - days.count(datetime.now(UTC).date())

    def find(self, tag: str) -> str | None:
        return next((path.stem for path in self.folder.glob(f"{tag}*.json")), None)

    def verdict(self, reference: str, wait: bool) -> Verdict:
        return read_json(LocalSubmission, self.folder / f"{reference}.json").verdict


class LocalBoard(LocalScoreboard):
    def __init__(self, data: DataFolder, state: Path = STATE_FOLDER) -> None:
        solution = data.root / SOLUTION_FILE
        if not (solution.is_file() and data.test_soundscapes()):
            raise InputError(
                f"{data.root}: the local leaderboard needs {SOLUTION_FILE}, and audio in "
                f"{data.competition.layout.test}. Add them, or use --leaderboard kaggle."
            )
        self.data, self.metric = data, METRICS[data.competition.metric]
        self.truth = self.metric.read_solution(solution)
        self.public, self.private = split_by_file(self.truth, data.competition.public_share)
        if self.metric.score(self.public, self.public) is None:
            raise InputError(f"{solution}: no class can be scored in its public part. Add labelled files.")
        super().__init__(file_sha256(solution)[:16], data.competition.daily_submissions, state)

    def submissions_made(self) -> int:
        return len(list(self.folder.glob("*.json")))

    def await_listing(self, tag: str, sent: datetime, made_before: int | None) -> str | None:
        return self.find(tag)

    def check(self, build: Build) -> None:
        """Any build will do."""

    def stage(self, build: Build) -> str:
        return str(build.folder)

    def send(self, build: Build, staged: str, tag: str) -> str:
        submission = LocalSubmission(day=datetime.now(UTC).date(), verdict=self._judge(build))
        write_json(self.folder / f"{tag}.json", submission)
        return tag

    def _judge(self, build: Build) -> Verdict:
        competition = self.data.competition
        with tempfile.TemporaryDirectory() as scratch:
            csv = Path(scratch, "submission.csv")
            try:
                execute_notebook(build, self.data, self.data.test_soundscapes(), competition.limit_s, csv)
                scores = self.metric.read_submission(csv, self.truth)
            except KitError as error:
                return Verdict(error=str(error).replace(str(csv), csv.name))
        public, private = (
            truncate(self.metric.score(part, scores), competition.score_decimals)
            for part in (self.public, self.private)
        )
        return Verdict(public_score=public, private_score=private)
