"""A competition's rules and folder layout, from a file in `datasets_meta/`."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from kit.data.documents import Document, read_toml
from kit.data.resources import SHIPPED, find_toml

DEFAULT_COMPETITION = "birdclef-2024"

Place = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]
Region = list[Annotated[list[Place], Field(min_length=1)]]  # outlines of (latitude, longitude); a site is one point


class Layout(Document):
    metadata: str
    audio: str
    sample: str
    test: str
    soundscapes: list[str]
    labelled_soundscapes: str
    soundscape_labels: str


class Competition(Document):
    slug: str = Field(pattern=r"^[a-z0-9][a-z0-9-]*$")
    metric: Literal["macro-auc", "padded-cmap", "row-f1"]
    limit_minutes: PositiveFloat
    test_files: PositiveInt
    test_windows: PositiveInt
    daily_submissions: PositiveInt
    public_share: float = Field(gt=0, lt=1)
    score_decimals: PositiveInt
    layout: Layout
    region: Region = Field(default=[], exclude=True)  # only training needs it, so builds leave it out
    sites: dict[str, Place] = Field(default={}, exclude=True)

    @property
    def names_birds(self) -> bool:
        """Whether a submission's row lists its birds, rather than a score for each class."""
        return self.metric == "row-f1"

    @property
    def is_scored_by_auc(self) -> bool:
        return self.metric == "macro-auc"

    @property
    def limit_s(self) -> float:
        return 60 * self.limit_minutes

    @property
    def hidden_windows(self) -> int:
        return self.test_files * self.test_windows


def load_competition(name_or_path: str = DEFAULT_COMPETITION) -> Competition:
    return read_toml(Competition, find_toml(name_or_path, "datasets_meta"))


def shipped_competitions() -> list[Competition]:
    return [read_toml(Competition, path) for path in sorted((SHIPPED / "datasets_meta").glob("*.toml"))]
