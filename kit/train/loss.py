"""The training loss. Axes: b samples, w windows, c classes."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from kit.train.recipe import TrainSettings


def label_loss(logits_bwc: Tensor, targets_bwc: Tensor, weights_bwc: Tensor, settings: TrainSettings) -> Tensor:
    """The weighted mean of the focal loss, which with a gamma of 0 is the binary cross-entropy."""
    if settings.pooling == "clip":
        logits_bwc = logits_bwc.logsumexp(1, keepdim=True) - math.log(logits_bwc.shape[1])
    positive_weight = logits_bwc.new_full((), settings.positive_weight)
    losses_bwc = binary_cross_entropy_with_logits(logits_bwc, targets_bwc, reduction="none", pos_weight=positive_weight)
    if settings.focal_gamma:
        # The floor keeps the gradient finite where gamma is below 1 and the error is 0.
        losses_bwc = losses_bwc * (logits_bwc.sigmoid() - targets_bwc).abs().clamp(min=1e-12) ** settings.focal_gamma
    return (weights_bwc * losses_bwc).mean()


def l1_norm(model: nn.Module) -> Tensor:
    """Of the weights of convolutions and linear layers."""
    return torch.stack([weights.abs().sum() for weights in model.parameters() if weights.ndim > 1]).sum()
