"""Defaults for the command line, from a birdclef.toml in the working directory."""

from pathlib import Path
from typing import Literal

from kit.data.competition import DEFAULT_COMPETITION, Competition, load_competition
from kit.data.documents import Document, read_toml
from kit.data.folder import DataFolder
from kit.runtime.errors import InputError
from kit.ship.build import Build, is_build, open_build

SETTINGS_FILE = Path("birdclef.toml")
RUNS_FOLDER = Path("runs")


class Settings(Document):
    competition: str | None = None
    data: Path | None = None
    recipe: str = "quick"
    runs: list[Path] | None = None
    plan: Path | None = None
    build: Path = Path("build")
    leaderboard: Literal["kaggle", "local"] = "kaggle"

    @property
    def plan_path(self) -> Path:
        return self.plan or Path("plan.toml")

    def rules(self) -> Competition:
        return load_competition(self.competition or DEFAULT_COMPETITION)

    def data_folder(self) -> DataFolder:
        if self.data is None:
            raise InputError(f'No competition folder is given. Use --data, or put data = "PATH" in {SETTINGS_FILE}.')
        return DataFolder(self.data.expanduser(), self.rules())

    def data_for(self, build: Build) -> DataFolder:
        """The data and the competition default to those that the build was made with."""
        root = self.data.expanduser() if self.data else build.recorded_path(build.record.data)
        return DataFolder(root, self.rules() if self.competition else build.record.competition)

    def open_build(self) -> Build:
        build = open_build(self.build)
        if self.competition and self.rules() != build.record.competition:
            raise InputError(f"{self.build}: was not built for the rules in {self.competition}. Build it again.")
        return build

    def current_build(self) -> Build:
        """The build, made again if it is missing or stale. The plan defaults to the one that it was made from."""
        from kit.ship.builder import fresh_build

        wheels = self.leaderboard == "kaggle"
        if not is_build(self.build):
            return fresh_build(self.plan_path, self.data_folder(), self.build, wheels)
        old = open_build(self.build)
        return fresh_build(self.plan or old.recorded_path(old.record.plan), self.data_for(old), self.build, wheels)


def load_settings(**given: object) -> Settings:
    """The file's values, under those of `given` that are not None."""
    stored = read_toml(Settings, SETTINGS_FILE) if SETTINGS_FILE.exists() else Settings()
    return stored.model_copy(update={key: value for key, value in given.items() if value is not None})
