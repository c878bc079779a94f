"""The model: an encoder that sees each 5 s tile once, and a light head that looks across tiles.

Axes: n tiles, b clips, w windows of a clip, m mel bands, f frames, s time steps of a tile, d features, c classes.
"""

import math
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from kit.runtime.audio import Floats
from kit.runtime.mel import MelSpec
from kit.train.backbone import Backbone
from kit.train.recipe import ModelSettings, Recipe

RANGE_BELS = 8.0
SILENCE = 1e-12
FOREGROUND_GAIN = 2.0


class Encoder(nn.Module):
    def __init__(self, settings: ModelSettings, mel: MelSpec) -> None:
        super().__init__()
        self.foreground = settings.foreground
        self.backbone = Backbone(settings, (mel.n_mels, mel.tile_frames))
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
        return self.project(self.dropout(maps.flatten(1, 2).transpose(1, 2)))


class Head(nn.Module):
    def __init__(self, settings: ModelSettings, classes: int) -> None:
        super().__init__()
        self.context = settings.context
        if self.context:
            self.listen = nn.Linear(settings.width, settings.width, bias=False)
            nn.init.zeros_(self.listen.weight)  # neighbours count only as far as training finds them useful
        self.classify = nn.Linear(settings.width, classes)
        nn.init.constant_(self.classify.bias, -2.0)

    def forward(self, steps_bwsd: Tensor) -> Tensor:
        if self.context:
            steps_bwsd = steps_bwsd + self.listen(self.neighbours_mean(steps_bwsd.relu().mean(2)))[:, :, None]
        logits_bwsc = self.classify(steps_bwsd.relu()).float()
        # Log-mean-exp over time: a call in any one step is enough.
        peak_bwc = logits_bwsc.amax(2)
        return peak_bwc + (logits_bwsc - peak_bwc[:, :, None]).exp().mean(2).log()

    def neighbours_mean(self, tiles_bwd: Tensor) -> Tensor:
        """For each tile, the mean of the others within `context` tiles; zero when there are none."""
        position_w = torch.arange(tiles_bwd.shape[1], device=tiles_bwd.device)
        distance_ww = (position_w[:, None] - position_w).abs()
        near_ww = ((distance_ww > 0) & (distance_ww <= self.context)).float()
        return near_ww / near_ww.sum(1, keepdim=True).clamp(min=1) @ tiles_bwd


class TileModel(nn.Module):
    def __init__(self, settings: ModelSettings, mel: MelSpec, classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(settings, mel)
        self.head = Head(settings, classes)

    def forward(self, power_bwmf: Tensor) -> Tensor:
        return self.head(self.encoder(power_bwmf.flatten(0, 1)).unflatten(0, power_bwmf.shape[:2]))

    @torch.inference_mode()
    def file_logits(self, tiles_wmf: Floats) -> Tensor:
        batches = torch.from_numpy(tiles_wmf).to(self.head.classify.weight.device).split(16)
        return self.head(torch.cat([self.encoder(batch) for batch in batches])[None])[0].cpu()

    def predict(self, tiles_wmf: Floats) -> Floats:
        """As a member of the runtime's ensemble."""
        return self.file_logits(tiles_wmf).sigmoid().numpy()


def load_model(weights_path: Path, recipe: Recipe, classes: int) -> TileModel:
    model = TileModel(recipe.model.model_copy(update={"pretrained": False}), recipe.mel, classes)
    model.load_state_dict(load_file(weights_path))
    return model.eval()
