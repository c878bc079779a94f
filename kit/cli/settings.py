"""Defaults for the command line, from a birdclef.toml in the working directory."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from kit.data.competition import DEFAULT_COMPETITION, Competition, load_competition
from kit.data.documents import Document, read_toml
from kit.data.folder import DataFolder
from kit.data.metrics import SOLUTION_FILE
from kit.runtime.errors import InputError
from kit.ship.build import Build, is_build, open_build

SETTINGS_FILE = Path("birdclef.toml")
RUNS_FOLDER = Path("runs")

UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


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

    def rules(self) -> Competition:
        return load_competition(self.competition or DEFAULT_COMPETITION)

    def data_folder(self) -> DataFolder:
        if self.data is None:
            raise InputError(f'No competition folder is given. Use --data, or put data = "PATH" in {SETTINGS_FILE}.')
        return DataFolder(self.data, self.rules())

    def data_for(self, build: Build) -> DataFolder:
        """The data and the competition default to those that the build was made with."""
        root = self.data or build.recorded_path(build.record.data)
        return DataFolder(root, self.rules() if self.competition else build.record.competition)

    def open_build(self) -> Build:
        build = open_build(self.build)
        if self.competition and self.rules() != build.record.competition:
            raise InputError(f"{self.build}: was not built for the rules in {self.competition}. Build it again.")
        return build

    def current_build(self, wheels: bool) -> Build:
        """The build, made again if it is missing or stale. The plan defaults to the one that it was made from."""
        from kit.ship.builder import fresh_build

        if not is_build(self.build):
            return fresh_build(self.plan_path, self.data_folder(), self.build, wheels)
        old = open_build(self.build)
        return fresh_build(self.plan or old.recorded_path(old.record.plan), self.data_for(old), self.build, wheels)


def require_csv_out(out: Path, competition: Competition) -> None:
    """Scores may replace an earlier CSV, but not the competition's tables or any other file."""
    tables = {
        SOLUTION_FILE,
        competition.layout.sample,
        competition.layout.metadata,
        competition.layout.soundscape_labels,
    }
    if out.is_dir() or (out.exists() and out.stat().st_size and (out.suffix.lower() != ".csv" or out.name in tables)):
        raise InputError(f"{out}: exists, and is not an earlier table of scores. Choose another --out.")


def load_settings(**given: object) -> Settings:
    """The file's values, under those of `given` that are not None."""
    stored = read_toml(Settings, SETTINGS_FILE) if SETTINGS_FILE.exists() else Settings()
    return stored.model_copy(update={key: value for key, value in given.items() if value is not None})
