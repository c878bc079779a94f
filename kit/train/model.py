"""The model: an encoder that sees each tile once, and a light head that looks across tiles.

Axes: n tiles, b clips, w windows of a clip, m mel bands, f frames, s time steps of a tile, d features, c classes.
"""

import math
from pathlib import Path

import torch
from safetensors.torch import load_file
from scipy.special import expit
from torch import Tensor, nn
from torch.nn.functional import conv2d

from kit.runtime.audio import Floats
from kit.runtime.ensemble import Member
from kit.runtime.mel import MelSpec
from kit.train.backbone import Backbone
from kit.train.head import Head
from kit.train.recipe import Recipe
from kit.train.run import CODE_FOLDER
from kit.train.settings import ModelSettings

RANGE_BELS = 8.0
SILENCE = 1e-12
FOREGROUND_GAIN = 2.0


class Encoder(nn.Module):
    def __init__(self, settings: ModelSettings, mel: MelSpec, code: Path) -> None:
        super().__init__()
        self.foreground = settings.foreground
        self.backbone = Backbone(settings, (mel.n_mels, mel.tile_frames), code)
        self.dropout = nn.Dropout(settings.dropout)
        # Bands are laid side by side and not pooled, because a call's pitch says much about its species.
        self.project = nn.Linear(self.backbone.channels * self.backbone.bands, settings.width)

    def forward(self, power_nmf: Tensor) -> Tensor:
        bels_nmf = torch.log(power_nmf + SILENCE) / math.log(10)
        bels_nmf = torch.maximum(bels_nmf, bels_nmf.amax((1, 2), keepdim=True) - RANGE_BELS)
        bels_nmf = bels_nmf - bels_nmf.mean((1, 2), keepdim=True)  # so the recorder's gain does not matter
        planes = [bels_nmf]
        if self.foreground:  # what rises above its band's mean: calls, without the steady noise of a place
            planes.append(FOREGROUND_GAIN * (bels_nmf - bels_nmf.mean(2, keepdim=True)).relu())
        maps = self.backbone(torch.stack(planes, 1))
        # As a convolution, which OpenVINO runs on the maps as they lie, and three times as fast in INT8.
        kernel = self.project.weight.unflatten(1, (self.backbone.channels, self.backbone.bands, 1))
        return conv2d(self.dropout(maps), kernel, self.project.bias)[:, :, 0].transpose(1, 2)


class TileModel(nn.Module):
    def __init__(self, settings: ModelSettings, mel: MelSpec, classes: int, code: Path = Path()) -> None:
        super().__init__()
        self.mel, self.encoder = mel, Encoder(settings, mel, code)
        self.head = Head(settings, self.encoder.backbone.steps, classes)

    def forward(self, power_bwmf: Tensor) -> Tensor:
        return self.head(self.steps(power_bwmf))

    def steps(self, power_bwmf: Tensor) -> Tensor:
        return self.encoder(power_bwmf.flatten(0, 1)).unflatten(0, power_bwmf.shape[:2])

    def as_member(self) -> Member:
        return Member(self.mel, self.encode, self.classify)

    @torch.inference_mode()
    def encode(self, tiles_wmf: Floats) -> Floats:
        return self.encoder(self._on_device(tiles_wmf)).cpu().numpy()

    @torch.inference_mode()
    def logits(self, steps_wsd: Floats) -> Floats:
        return self.head(self._on_device(steps_wsd)[None])[0].cpu().numpy()

    def classify(self, steps_wsd: Floats) -> Floats:
        return expit(self.logits(steps_wsd))

    def _on_device(self, values: Floats) -> Tensor:
        return torch.from_numpy(values).to(self.head.classify.weight.device)


def blank_model(recipe: Recipe, classes: int, code: Path) -> TileModel:
    """For weights from a file, so none are downloaded."""
    return TileModel(recipe.model.model_copy(update={"pretrained": False}), recipe.mel, classes, code)


def load_model(weights_path: Path, recipe: Recipe, classes: int) -> TileModel:
    model = blank_model(recipe, classes, weights_path.parent / CODE_FOLDER)
    model.load_state_dict(load_file(weights_path))
    return model.eval()
