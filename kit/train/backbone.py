"""Any timm model, or the user's own, as a function from spectrograms to feature maps."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from kit.data.own_code import blamed_on, is_callable_name, load_callable
from kit.runtime.errors import InputError
from kit.train.settings import ModelSettings

logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of the classifier weights that are left out on purpose

# SiLU's exponential is a third of an EfficientNet's time on a CPU.
SILU_STAND_INS = {"hardswish": nn.Hardswish, "relu": nn.ReLU}


class Backbone(nn.Module):
    def __init__(self, settings: ModelSettings, image_size: tuple[int, int], code: Path = Path()) -> None:
        """`code` is the folder with the user's module, if the settings name one."""
        super().__init__()
        image = torch.zeros(1, settings.input_channels, *image_size)
        self.is_own = is_callable_name(settings.backbone)
        self.is_whole = not (settings.drop_stages or self.is_own)
        self.net = _create_own(settings, image, code) if self.is_own else _create(settings, image_size, self.is_whole)
        try:
            with torch.no_grad():
                if self.is_whole and self.net.forward_features(image).ndim != 4:
                    # A transformer ends in tokens, which timm's feature extractor puts back on their grid.
                    self.is_whole = False
                    self.net = _create(settings, image_size, self.is_whole)
                self.channels, self.bands, self.steps = self(image).shape[1:]
        except (AssertionError, RuntimeError, ValueError) as error:
            raise InputError(
                f"model.backbone: {settings.backbone} cannot take a {image_size[0]} x {image_size[1]} spectrogram "
                f"({error}). Change mel.n_mels and mel.hop, or choose another backbone."
            ) from error
        if stand_in := SILU_STAND_INS.get(settings.silu):
            for name, module in list(self.net.named_modules()):
                if isinstance(module, nn.SiLU):
                    self.net.set_submodule(name, stand_in())

    def forward(self, images: Tensor) -> Tensor:
        if self.is_own:
            return self.net(images)
        maps = self.net.forward_features(images) if self.is_whole else self.net(images)[-1]
        return maps.permute(0, 3, 1, 2) if getattr(self.net, "output_fmt", "") == "NHWC" else maps


def _create_own(settings: ModelSettings, image: Tensor, code: Path) -> Any:
    with blamed_on(settings.backbone), torch.no_grad():
        maps = (net := load_callable(settings.backbone, code)(settings.input_channels).eval())(image)
    if not (isinstance(maps, Tensor) and maps.ndim == 4):
        raise InputError(f"{settings.backbone}: its module must return feature maps (batch, channels, bands, steps).")
    return net


def _create(settings: ModelSettings, image_size: tuple[int, int], whole: bool) -> Any:
    name = settings.backbone
    options: dict[str, Any] = {"num_classes": 0}
    if not whole:
        options = {"features_only": True, "out_indices": [-1 - settings.drop_stages]}
    if settings.drop_path:
        options["drop_path_rate"] = settings.drop_path
    try:
        if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
            options["img_size"] = image_size
        return timm.create_model(
            name, pretrained=settings.pretrained, in_chans=settings.input_channels, **options
        ).eval()
    except Exception as error:  # timm and the model hub's client raise many kinds
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"model.backbone: timm cannot make {name} ({cause}). Check the name against "
            "timm.list_models(), and model.drop_stages. If its weights cannot be downloaded, "
            "use --set model.pretrained=false."
        ) from error
