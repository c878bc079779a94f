"""The recipe schema. `docs/training.md` describes each setting."""

import math
import tomllib
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from kit.data.documents import Document, UserPath, read_values, validate
from kit.data.geography import GeographySettings
from kit.data.resources import find_toml
from kit.runtime.audio import RATE_HZ, WINDOW_S
from kit.runtime.errors import InputError
from kit.runtime.mel import MelSpec

Share = Annotated[float, Field(ge=0, le=1)]
Length = Literal["crop", "first", "first-last", "sum"]
Padding = Literal["loop", "zeros"]
Folders = Annotated[list[UserPath], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]

# Those that the first runs of format 1 lack. They count only when changed, so that such a run still resumes.
LATER_SETTINGS: dict[str, Any] = {
    "model": {"silu", "bridge", "pool_margin_s", "blocks", "heads"},
    "mel": {"margin_s"},
    "data": {"length", "length_s", "pad", "weigh", "by_rating", "mask_secondary", "drop_duplicates"}
    | {"first_s", "target_floor"},
    "nocall": {"backbone", "epochs", "lr", "clips"},
    "geography": True,
    "noise": {"chance", "background", "level_db", "keep"},
    "augment": {"masks", "mask_mels", "mask_s", "shuffle", "shuffle_s", "mixup", "flip"},
    "train": {"optimizer", "relative_lr", "pooling", "focal_gamma", "l1", "best_epoch"},
}
# What the files hold decides a run, and not where they lie.
PLACE_SETTINGS = {"cache_mb", "weights", "extra"}
MAX_LENGTH_S = 300


class ModelSettings(Document):
    backbone: str
    pretrained: bool = True
    drop_stages: NonNegativeInt = 0
    silu: Literal["keep", "hardswish", "relu"] = "keep"
    foreground: bool = True
    width: PositiveInt = 256
    context: NonNegativeInt = 0
    bridge: bool = False
    pool_margin_s: float = Field(default=0.0, ge=0, le=WINDOW_S)
    blocks: NonNegativeInt = 0
    heads: PositiveInt = 8
    dropout: float = Field(default=0.3, ge=0, lt=1)

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.blocks and self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self

    @property
    def input_channels(self) -> int:
        return 2 if self.foreground else 1


class DataSettings(Document):
    extra: Folders = Field(default=[])
    drop_duplicates: bool = False
    weights: UserPath | None = None
    by_rating: bool = False
    class_balance: Share = 0.5
    weigh: Literal["draws", "loss"] = "draws"
    secondary_target: Share = 1.0
    mask_secondary: bool = False
    length: Length = "crop"
    length_s: float | None = Field(default=None, ge=0.5, le=MAX_LENGTH_S)
    pad: Padding = "loop"
    first_s: float | None = Field(default=None, ge=0.5)
    target_floor: float = Field(default=0.0, ge=0, le=0.25)
    cache_mb: NonNegativeFloat = 1024


class NoiseSettings(Document):
    folders: Folders = Field(default=[])
    chance: Share = 0.5
    background: Share = 0.0
    keep: Share = 0.0005
    level_db: tuple[float, float] = (-15.0, 0.0)

    @model_validator(mode="after")
    def _levels_rise(self) -> Self:
        if not -100 <= self.level_db[0] <= self.level_db[1] <= 100:
            raise ValueError(f"level_db must be [lowest, highest] within 100 dB of 0, not {list(self.level_db)}")
        return self


class AugmentSettings(Document):
    mix: list[Share] = Field(default=[0.7])
    gain_db: NonNegativeFloat = 6.0
    stretch: float = Field(default=0.15, ge=0, lt=1)
    shift_mels: NonNegativeInt = 2
    splice: Share = 0.5
    masks: int = Field(default=0, ge=0, le=100)
    mask_mels: PositiveInt = 32
    mask_s: PositiveFloat = 2.0
    shuffle: Share = 0.0
    shuffle_s: PositiveFloat = 5.0
    mixup: NonNegativeFloat = 0.0
    flip: Share = 0.0


class TrainSettings(Document):
    epochs: PositiveInt = 20
    samples_per_epoch: PositiveInt | None = None
    batch_size: int = Field(default=16, ge=2)
    optimizer: Literal["adamw", "adam"] = "adamw"
    lr: PositiveFloat = 1e-3
    relative_lr: bool = False
    weight_decay: NonNegativeFloat = 0.01
    warmup: float = Field(default=0.1, ge=0, lt=1)
    pooling: Literal["tile", "clip"] = "tile"
    positive_weight: PositiveFloat = 10.0
    focal_gamma: NonNegativeFloat = 0.0
    l1: NonNegativeFloat = 0.0
    folds: PositiveInt = 1
    best_epoch: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    mixed_precision: Literal["auto", "no", "bf16", "fp16"] = "auto"


class NocallSettings(Document):
    data: UserPath | None = None
    backbone: str = "resnext50_32x4d"
    epochs: PositiveInt = 10
    lr: PositiveFloat = 1e-4
    clips: bool = False


class RescoreSettings(Document):
    enabled: bool = False
    tables: Literal["like", "paper"] = "like"
    candidates: int = Field(default=5, ge=1, le=50)


class Recipe(Document):
    model: ModelSettings
    mel: MelSpec = MelSpec()
    data: DataSettings = DataSettings()
    geography: GeographySettings = GeographySettings()
    noise: NoiseSettings = NoiseSettings()
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()
    nocall: NocallSettings = NocallSettings()
    rescore: RescoreSettings = RescoreSettings()

    @model_validator(mode="after")
    def _trees_have_folds(self) -> Self:
        if self.rescore.enabled and self.train.folds == 1:
            raise ValueError(
                "the trees learn from out-of-fold scores: set train.folds to 2 or more, or rescore.enabled to false"
            )
        return self

    @model_validator(mode="after")
    def _tiles_join_end_to_end(self) -> Self:
        if self.mel.margin_s and self.model.context and (self.model.bridge or self.model.pool_margin_s):
            raise ValueError(
                "model.bridge and model.pool_margin_s need tiles that do not overlap: with mel.margin_s, "
                "turn both off, or set model.context to 0"
            )
        return self

    @property
    def tiles(self) -> int:
        """In a sample."""
        return math.ceil(self.data.length_s / WINDOW_S) if self.data.length_s else 1 + 2 * self.model.context

    @property
    def sample_frames(self) -> int:
        return self.tiles * self.mel.window_frames + 2 * self.mel.margin_frames

    @property
    def length_frames(self) -> int:
        """Those of a sample's frames that come from a recording: t0, and the tiles' margins."""
        padding_s = self.tiles * WINDOW_S - self.data.length_s if self.data.length_s else 0
        return max(1, self.sample_frames - round(padding_s * RATE_HZ / self.mel.hop))

    def deciding_values(self) -> dict[str, Any]:
        """The settings that decide the weights, and so may not change before a resume."""
        others = {"data": LATER_SETTINGS["data"] | PLACE_SETTINGS, "noise": True, "nocall": True, "rescore": True}
        first = self.model_dump(mode="json", exclude=LATER_SETTINGS | others)
        later = self.model_dump(mode="json", include=LATER_SETTINGS, exclude_defaults=True)
        return _merge(first, {section: values for section, values in later.items() if values})


def load_recipe(name_or_path: str, overrides: Sequence[str] = ()) -> Recipe:
    """A shipped recipe or a file, on top of what it extends, and under `section.key=value` overrides."""
    path = find_toml(name_or_path, "train_scripts")
    return changed_recipe(path, map(parse_override, overrides), f"{path} with --set" if overrides else path)


def changed_recipe(path: Path, changes: Iterable[dict[str, Any]], source: object) -> Recipe:
    values = reduce(_merge, changes, _read_extending(path, ()))
    return validate(Recipe, _without_nones(values), source)


def _without_nones(values: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null, so the text "none" takes a setting back to its default."""
    return {k: _without_nones(v) if isinstance(v, dict) else v for k, v in values.items() if v != "none"}


def _read_extending(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise InputError(f"{path}: it extends itself. Remove one `extend` from the chain.")
    values = read_values(path)
    if "extend" not in values:
        return values
    parent = find_toml(str(values.pop("extend")), "train_scripts", path.parent)
    return _merge(_read_extending(parent, (*children, path.resolve())), values)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged


def parse_override(override: str) -> dict[str, Any]:
    name, equals, text = override.partition("=")
    section, dot, key = name.strip().partition(".")
    if not (equals and dot):
        raise InputError(f"--set {override}: not SECTION.KEY=VALUE. Write it like --set train.epochs=5.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()  # a name or a path needs no quotes
    return {section: {key: value}}
