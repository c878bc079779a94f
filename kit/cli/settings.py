"""Defaults for the command line, from a birdclef.toml in the working directory."""

from pathlib import Path
from typing import Literal

from kit.data.competition import DEFAULT_COMPETITION, Competition, load_competition
from kit.data.documents import Document, read_toml
from kit.data.folder import DataFolder
from kit.data.typed import UserPath
from kit.runtime.errors import InputError
from kit.ship.build import Build, is_build, open_build
from kit.ship.leaderboard import Leaderboard, Scoreboard
from kit.ship.status import Pacing
from kit.train.run import RUN_FILE

SETTINGS_FILE = Path("birdclef.toml")
RUNS_FOLDER = Path("runs")


class Settings(Document):
    competition: str | None = None
    data: UserPath | None = None
    recipe: str = "quick"
    runs: list[UserPath] | None = None
    plan: UserPath | None = None
    build: UserPath = Path("build")
    leaderboard: Literal["kaggle", "local"] = "kaggle"

    @property
    def plan_path(self) -> Path:
        return self.plan or Path("plan.toml")

    def run_folders(self) -> list[Path]:
        if not (self.runs or any(RUNS_FOLDER.glob(f"*/{RUN_FILE}"))):
            raise InputError(f"{RUNS_FOLDER}: holds no finished run. Train one, or name the runs.")
        return self.runs or [RUNS_FOLDER]

    def rules(self) -> Competition:
        return load_competition(self.competition or DEFAULT_COMPETITION)

    @property
    def data_root(self) -> Path:
        if self.data is None:
            raise InputError(f'No competition folder is given. Use --data, or put data = "PATH" in {SETTINGS_FILE}.')
        return self.data

    def data_folder(self) -> DataFolder:
        return DataFolder(self.data_root, self.rules())

    def data_for(self, build: Build) -> DataFolder:
        """The data and the competition default to those that the build was made with."""
        root = self.data or build.recorded_path(build.record.data)
        return DataFolder(root, self.rules() if self.competition else build.record.competition)

    def with_region(self, data: DataFolder) -> DataFolder:
        """A build leaves the region out, so it comes from the competition's file."""
        return DataFolder(data.root, rules) if (rules := self.rules()).slug == data.competition.slug else data

    def open_build(self) -> Build:
        build = open_build(self.build)
        if self.competition and self.rules().model_dump() != build.record.competition.model_dump():
            raise InputError(f"{self.build}: was not built for the rules in {self.competition}. Build it again.")
        return build

    def current_data(self) -> DataFolder:
        """The folder for a build that may be missing or stale."""
        return self.data_for(open_build(self.build)) if is_build(self.build) else self.data_folder()

    def current_build(self, wheels: bool) -> Build:
        """The build, made again if it is missing or stale. The plan defaults to the one that it was made from."""
        from kit.ship.builder import fresh_build

        old = open_build(self.build) if is_build(self.build) else None
        plan = old.recorded_path(old.record.plan) if old and not self.plan else self.plan_path
        return fresh_build(plan, self.current_data(), self.build, wheels)

    def board(self, data: DataFolder) -> Leaderboard:
        from kit.ship.kaggle_board import KaggleBoard
        from kit.ship.local_board import LocalBoard

        return LocalBoard(data) if self.leaderboard == "local" else KaggleBoard(data.competition.slug)

    def scoreboard(self, name: str, slug: str, account: str | None) -> Scoreboard:
        """A board that the ledger names. A local one that has no `account` yet is that of the data."""
        from kit.ship.kaggle_board import KaggleBoard
        from kit.ship.local_board import LocalBoard, LocalScoreboard

        if name == "kaggle":
            return KaggleBoard(slug)
        return LocalScoreboard(account, self.rules().daily_submissions) if account else LocalBoard(self.current_data())


def make_pacing(keep_free: int, across_days: bool, competition: Competition) -> Pacing:
    if keep_free >= (daily := competition.daily_submissions):
        raise InputError(f"--keep-free {keep_free}: leaves none of the day's {daily} submissions to use. Lower it.")
    return Pacing(keep_free, across_days)


def load_settings(**given: object) -> Settings:
    """The file's values, under those of `given` that are not None."""
    stored = read_toml(Settings, SETTINGS_FILE) if SETTINGS_FILE.exists() else Settings()
    return stored.model_copy(update={key: value for key, value in given.items() if value is not None})
