"""The sections of a recipe. `docs/training.md` describes each setting."""

from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from kit.data.documents import Document
from kit.data.own_code import CallableName, is_callable_name
from kit.data.typed import UserPath
from kit.runtime.audio import WINDOW_S

Share = Annotated[float, Field(ge=0, le=1)]
Length = Literal["crop", "first", "first-last", "sum"]
Padding = Literal["loop", "zeros"]
ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
Folders = Annotated[list[UserPath], ONE_OR_MORE]

LOSSES = ("bce", "focal", "ce", "soft-auc")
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
    pool: Literal["log-mean-exp", "attention"] = "log-mean-exp"
    dropout: float = Field(default=0.3, ge=0, lt=1)
    drop_path: float = Field(default=0.0, ge=0, lt=1)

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
    own: Annotated[list[CallableName], ONE_OR_MORE] = Field(default=[])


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
    loss: str = "bce"
    positive_weight: PositiveFloat = 10.0
    focal_gamma: NonNegativeFloat = 0.0
    l1: NonNegativeFloat = 0.0
    folds: PositiveInt = 1
    best_epoch: bool = False
    ema: float = Field(default=0.0, ge=0, lt=1)
    average_epochs: NonNegativeInt = 0
    init: UserPath | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)
    mixed_precision: Literal["auto", "no", "bf16", "fp16"] = "auto"

    @field_validator("loss")
    @classmethod
    def _is_a_loss(cls, name: str) -> str:
        if name not in LOSSES and not is_callable_name(name):
            raise ValueError(f"{name!r} is no loss. Use {', '.join(LOSSES)}, or your own as module:callable")
        return name

    @model_validator(mode="after")
    def _has_one_average(self) -> Self:
        if self.ema and self.average_epochs:
            raise ValueError("ema and average_epochs are two ways to average the weights: set one of them to 0")
        return self

    @property
    def positive_odds(self) -> float:
        """By how much the loss makes a model overstate a class's odds. The focal loss is 0 at the target itself."""
        return self.positive_weight if self.loss == "bce" and not self.focal_gamma else 1.0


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


class LabelledSettings(Document):
    chance: Share = 0.0
    alone: Share = 0.5
    split: Literal["file", "site"] = "file"
    held_out: float = Field(default=0.3, ge=0, lt=1)


class PseudoSettings(Document):
    labels: UserPath | None = None
    chance: Share = 0.5
    alone: Share = 0.5
    power: float = Field(default=1.5, gt=0, le=10)
    least_top: Share = 0.0
    least_score: Share = 0.0
    most_sum: PositiveFloat | None = None
    sampling: Literal["confidence", "even", "site"] = "confidence"


class DistillSettings(Document):
    labels: UserPath | None = None
    weight: Share = 0.5
    temperature: float = Field(default=2.0, ge=0.1, le=100)
    embeddings: UserPath | None = None
    embedding_weight: PositiveFloat = 0.1
