"""Rounding a convolution's weights to integers so that its outputs change least.

Taking each weight's nearest level is most of what INT8 costs an EfficientNet. Here the weights are rounded in turn,
and those still to come make up for each error, as far as their inputs are correlated with the rounded one's. The
method is GPTQ (Frantar, Ashkboos, Hoefler and Alistarh, 2022).

Axes: g groups, o output channels of a group, k inputs of one output (channels by kernel positions).
"""

import torch
from torch import Tensor

DAMPING = 0.003  # of the mean input energy; it keeps the corrections from fitting chance in the calibration audio
BLOCK = 64


def round_weights(weights_gok: Tensor, moments_gkk: Tensor, top_level: int) -> tuple[Tensor, Tensor]:
    """Whole numbers within `top_level` of zero, and each output's step, given the inputs' second moments."""
    step_go1 = (weights_gok.abs().amax(2, keepdim=True) / top_level).clamp(min=1e-12)
    # The loudest inputs first, while most others are left to make up for them.
    order_k = moments_gkk.diagonal(dim1=1, dim2=2).sum(0).argsort(descending=True, stable=True)
    levels_gok, share_gkk = (weights_gok / step_go1)[:, :, order_k], _shares(moments_gkk[:, order_k][:, :, order_k])
    for first in range(0, len(order_k), BLOCK):
        block, rest, errors = slice(first, first + BLOCK), slice(first + BLOCK, None), []
        for k in range(len(order_k))[block]:
            errors.append(levels_gok[:, :, k] - levels_gok[:, :, k].round().clamp(-top_level, top_level))
            levels_gok[:, :, k : block.stop] -= errors[-1][:, :, None] * share_gkk[:, None, k, k : block.stop]
        levels_gok[:, :, rest] -= torch.stack(errors, 2) @ share_gkk[:, block, rest]
    return levels_gok.round()[:, :, order_k.argsort()], step_go1


def _shares(moments_gkk: Tensor) -> Tensor:
    """Row k: how much of weight k's error each later weight takes on, by least squares."""
    damped_gkk = moments_gkk.double()
    energy_gk = damped_gkk.diagonal(dim1=1, dim2=2)
    energy_gk += DAMPING * energy_gk.mean(1, keepdim=True) + 1e-12
    factor_gkk = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(damped_gkk)), upper=True)
    return (factor_gkk / factor_gkk.diagonal(dim1=1, dim2=2)[:, :, None]).float()
