"""The recipe schema. `docs/training.md` describes each setting."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from kit.data.documents import Document, read_values, validate
from kit.data.resources import find_toml
from kit.runtime.audio import WINDOW_S
from kit.runtime.errors import InputError
from kit.runtime.mel import MelSpec

Share = Annotated[float, Field(ge=0, le=1)]

# Those that the first runs of format 1 lack. They count only when changed, so that such a run still resumes.
LATER_SETTINGS = {"model": {"silu", "bridge", "pool_margin_s", "blocks", "heads"}, "mel": {"margin_s"}}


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
    weights: Path | None = None
    class_balance: Share = 0.5
    secondary_target: Share = 1.0
    cache_mb: NonNegativeFloat = 1024


class AugmentSettings(Document):
    mix: list[Share] = Field(default=[0.7])
    gain_db: NonNegativeFloat = 6.0
    stretch: float = Field(default=0.15, ge=0, lt=1)
    shift_mels: NonNegativeInt = 2
    splice: Share = 0.5


class TrainSettings(Document):
    epochs: PositiveInt = 20
    samples_per_epoch: PositiveInt | None = None
    batch_size: int = Field(default=16, ge=2)
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.01
    warmup: float = Field(default=0.1, ge=0, lt=1)
    positive_weight: PositiveFloat = 10.0
    folds: PositiveInt = 1
    seed: int = Field(default=0, ge=0, lt=2**32)
    mixed_precision: Literal["auto", "no", "bf16", "fp16"] = "auto"


class Recipe(Document):
    model: ModelSettings
    mel: MelSpec = MelSpec()
    data: DataSettings = DataSettings()
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()

    @model_validator(mode="after")
    def _tiles_join_end_to_end(self) -> Self:
        if self.mel.margin_s and self.model.context and (self.model.bridge or self.model.pool_margin_s):
            raise ValueError(
                "model.bridge and model.pool_margin_s need tiles that do not overlap: with mel.margin_s, "
                "turn both off, or set model.context to 0"
            )
        return self

    def deciding_values(self) -> dict[str, Any]:
        """The settings that decide the weights, and so may not change before a resume."""
        first = self.model_dump(mode="json", exclude={"data": {"cache_mb", "weights"}, **LATER_SETTINGS})
        return _merge(first, self.model_dump(mode="json", include=LATER_SETTINGS, exclude_defaults=True))


def load_recipe(name_or_path: str, overrides: Sequence[str] = ()) -> Recipe:
    """A shipped recipe or a file, on top of what it extends, and under `section.key=value` overrides."""
    path = find_toml(name_or_path, "train_scripts")
    values = _read_extending(path, ())
    for override in overrides:
        values = _merge(values, _parse_override(override))
    return validate(Recipe, values, f"{path} with --set" if overrides else path)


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


def _parse_override(override: str) -> dict[str, Any]:
    name, equals, text = override.partition("=")
    section, dot, key = name.strip().partition(".")
    if not (equals and dot):
        raise InputError(f"--set {override}: not SECTION.KEY=VALUE. Write it like --set train.epochs=5.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()  # a name or a path needs no quotes
    return {section: {key: value}}
