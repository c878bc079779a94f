"""What an OpenVINO model's convolutions see. Axes: g groups, k inputs of one output, n positions, c channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from kit.runtime.audio import Floats
from kit.runtime.network import import_openvino, openvino_core

POSITIONS_PER_TILE = 64


def input_moments(model: Any, convolutions: Sequence[Any], batches: Sequence[Floats]) -> list[Tensor]:
    """For each convolution, the (g, k, k) second moments of the patches under its kernel."""
    openvino, rng = import_openvino(), np.random.default_rng(0)
    taps = openvino.Model([node.input_value(0) for node in convolutions], model.get_parameters())
    tapped = openvino_core().compile_model(taps, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    moments = [torch.zeros(()) for _ in convolutions]
    for batch in batches:
        for index, (node, images) in enumerate(zip(convolutions, tapped(batch).to_tuple(), strict=True)):
            seen_gkn = torch.cat([_patches(node, image_cyx, rng) for image_cyx in images], 2)
            moments[index] = torch.baddbmm(moments[index], seen_gkn, seen_gkn.mT)
    return moments


def _patches(convolution: Any, image_cyx: Floats, rng: np.random.Generator) -> Tensor:
    """(g, k, n), at some of the positions that the kernel takes."""
    settings, (*_, group_channels, height, width) = convolution.get_attributes(), convolution.get_input_shape(1)
    (stride_y, stride_x), (gap_y, gap_x) = settings["strides"], settings["dilations"]
    padding = [(0, 0), *zip(settings["pads_begin"], settings["pads_end"], strict=True)]
    span = ((height - 1) * gap_y + 1, (width - 1) * gap_x + 1)
    patches = sliding_window_view(np.pad(image_cyx, padding), span, (1, 2))[:, ::stride_y, ::stride_x, ::gap_y, ::gap_x]
    chosen_n = rng.permutation(patches.shape[1] * patches.shape[2])[:POSITIONS_PER_TILE]
    seen = torch.from_numpy(patches[:, *np.divmod(chosen_n, patches.shape[2])]).permute(0, 2, 3, 1)
    return seen.reshape(-1, group_channels * height * width, len(chosen_n))
