"""A recipe: its sections together, and its files."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from kit.data.documents import Document, validate
from kit.data.geography import GeographySettings
from kit.data.own_code import is_callable_name
from kit.data.resources import find_toml
from kit.data.typed import parse_toml, read_toml_values
from kit.runtime.audio import RATE_HZ, WINDOW_S
from kit.runtime.errors import InputError
from kit.runtime.mel import MelSpec
from kit.train.settings import (
    AugmentSettings,
    DataSettings,
    DistillSettings,
    LabelledSettings,
    ModelSettings,
    NocallSettings,
    NoiseSettings,
    PseudoSettings,
    RescoreSettings,
    TrainSettings,
)

# Those that the first runs of format 1 lack. They count only when changed, so that such a run still resumes.
LATER_SETTINGS: dict[str, Any] = {
    "model": {"silu", "bridge", "pool_margin_s", "blocks", "heads", "pool", "drop_path"},
    "mel": {"margin_s"},
    "data": {"length", "length_s", "pad", "weigh", "by_rating", "mask_secondary", "drop_duplicates"}
    | {"first_s", "target_floor"},
    "nocall": {"backbone", "epochs", "lr", "clips"},
    "geography": True,
    "noise": {"chance", "background", "level_db", "keep"},
    "augment": {"masks", "mask_mels", "mask_s", "shuffle", "shuffle_s", "mixup", "flip", "own"},
    "train": {"optimizer", "relative_lr", "pooling", "focal_gamma", "l1", "best_epoch"}
    | {"loss", "ema", "average_epochs"},
    "labelled": True,
    "pseudo": {"chance", "alone", "power", "least_top", "least_score", "most_sum", "sampling"},
    "distill": {"weight", "temperature", "embedding_weight"},
}
# What the files hold decides a run, and not where they lie.
PLACE_SETTINGS: dict[str, Any] = {
    "data": LATER_SETTINGS["data"] | {"cache_mb", "weights", "extra"},
    "train": LATER_SETTINGS["train"] | {"init"},
} | dict.fromkeys(["noise", "nocall", "rescore", "pseudo", "distill"], True)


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
    labelled: LabelledSettings = LabelledSettings()
    pseudo: PseudoSettings = PseudoSettings()
    distill: DistillSettings = DistillSettings()

    @model_validator(mode="after")
    def _soundscapes_take_turns(self) -> Self:
        if self.pseudo.labels and self.labelled.chance + self.pseudo.chance > 1:
            raise ValueError("a sample gets one soundscape at most: lower labelled.chance + pseudo.chance to 1")
        return self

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
    def paths(self) -> list[Path]:
        """The files and folders that it names."""
        named = [*self.data.extra, *self.noise.folders, self.data.weights, self.nocall.data, self.train.init]
        return list(filter(None, [*named, self.pseudo.labels, self.distill.labels, self.distill.embeddings]))

    @property
    def own_code(self) -> list[str]:
        return list(filter(is_callable_name, [self.model.backbone, self.train.loss, *self.augment.own]))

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
        first = self.model_dump(mode="json", exclude=LATER_SETTINGS | PLACE_SETTINGS)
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
    """None, or the text "none", takes a setting back to its default."""
    return {
        k: _without_nones(v) if isinstance(v, dict) else v for k, v in values.items() if v not in (None, "none", "None")
    }


def _read_extending(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise InputError(f"{path}: it extends itself. Remove one `extend` from the chain.")
    values = read_toml_values(path)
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


def as_change(setting: tuple[str, Any]) -> dict[str, Any]:
    """From a name like `train.lr` and its value."""
    (section, dot, key), value = setting[0].partition("."), setting[1]
    return {section: {key: value} if dot else value}


def parse_override(override: str) -> dict[str, Any]:
    name, equals, text = override.partition("=")
    if not (equals and "." in name):
        raise InputError(f"--set {override}: not SECTION.KEY=VALUE. Write it like --set train.epochs=5.")
    try:
        value = parse_toml(f"value = {text}")["value"]
    except ValueError:
        value = text.strip()  # a name or a path needs no quotes
    return as_change((name.strip(), value))
