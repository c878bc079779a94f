"""The training loss. Axes: b samples, w windows, c classes, d features."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, softplus

from kit.data.own_code import blamed_on, load_callable
from kit.runtime.errors import InputError
from kit.train.recipe import Recipe
from kit.train.settings import LOSSES, TrainSettings
from kit.train.targets import Targets

LabelLoss = Callable[[Tensor, Tensor, Tensor], Tensor]  # from logits, targets and weights

USUAL_GAMMA = 2.0
AUC_BCE_WEIGHT = 0.25  # without it, a class that has no positive in the batch gets no lesson


class Criterion:
    def __init__(self, recipe: Recipe, code: Path = Path()) -> None:
        self.recipe, self.label_loss = recipe, make_label_loss(recipe.train, code)

    def __call__(self, logits_bwc: Tensor, embeddings_bwd: Tensor | None, targets: Targets[Tensor]) -> Tensor:
        distill, pooled_bwc = self.recipe.distill, logits_bwc
        if self.recipe.train.pooling == "clip":
            pooled_bwc = logits_bwc.logsumexp(1, keepdim=True) - math.log(logits_bwc.shape[1])
        loss = self.label_loss(pooled_bwc, targets.labels_wc, targets.weights_wc)
        if targets.teacher_wc.numel():
            imitation = logit_loss(logits_bwc, targets.teacher_wc, targets.taught_wc, distill.temperature)
            loss = (1 - distill.weight) * loss + distill.weight * imitation
        if embeddings_bwd is not None:
            distance_bw = 1 - cosine_similarity(embeddings_bwd, targets.embeddings_wd, dim=2)
            loss = loss + distill.embedding_weight * (distance_bw * targets.embeddings_wd.any(2)).mean()
        return loss


def make_label_loss(settings: TrainSettings, code: Path) -> LabelLoss:
    if settings.loss not in LOSSES:
        own = load_callable(settings.loss, code)
        with blamed_on(settings.loss):
            return partial(_own_loss, settings.loss, own() if isinstance(own, type) else own)
    gamma = settings.focal_gamma or USUAL_GAMMA * (settings.loss == "focal")
    binary = partial(binary_loss, positive_weight=settings.positive_weight, gamma=gamma)
    losses: dict[str, LabelLoss] = {"bce": binary, "focal": binary, "ce": cross_entropy, "soft-auc": soft_auc_loss}
    return losses[settings.loss]


def binary_loss(
    logits_bwc: Tensor, targets_bwc: Tensor, weights_bwc: Tensor, positive_weight: float = 1, gamma: float = 0
) -> Tensor:
    """The weighted mean of the focal loss, which with a gamma of 0 is the binary cross-entropy."""
    positive = logits_bwc.new_full((), positive_weight)
    losses_bwc = binary_cross_entropy_with_logits(logits_bwc, targets_bwc, reduction="none", pos_weight=positive)
    if gamma:  # the floor keeps the gradient finite where gamma is below 1 and the error is 0
        losses_bwc = losses_bwc * (logits_bwc.sigmoid() - targets_bwc).abs().clamp(min=1e-12) ** gamma
    return (weights_bwc * losses_bwc).mean()


def cross_entropy(logits_bwc: Tensor, targets_bwc: Tensor, weights_bwc: Tensor) -> Tensor:
    """Over the classes that are not masked. Several labels share a target of 1."""
    shares_bwc = targets_bwc / (targets_bwc * (weights_bwc > 0)).sum(2, keepdim=True).clamp(min=1)
    log_chances_bwc = logits_bwc.masked_fill(weights_bwc == 0, -1e4).log_softmax(2)
    return -(weights_bwc * shares_bwc * log_chances_bwc).sum(2).mean()


def soft_auc_loss(logits_bwc: Tensor, targets_bwc: Tensor, weights_bwc: Tensor) -> Tensor:
    """Every target above one half against every one below, across the batch and the classes."""
    scores, lean = logits_bwc.sigmoid().flatten(), (weights_bwc * (targets_bwc - 0.5)).flatten()
    pairs = softplus(scores[lean < 0] - scores[lean > 0, None]) * lean[lean > 0, None] * -lean[lean < 0]
    return pairs.sum() / max(1, pairs.numel()) + AUC_BCE_WEIGHT * binary_loss(logits_bwc, targets_bwc, weights_bwc)


def logit_loss(logits_bwc: Tensor, teacher_bwc: Tensor, taught_bwc: Tensor, temperature: float) -> Tensor:
    """The divergence from the teacher, class by class, once both sets of logits are divided by the temperature."""
    teacher_bwc = teacher_bwc.logit(1e-7) / temperature
    own, least = (
        binary_loss(each, teacher_bwc.sigmoid(), taught_bwc) for each in (logits_bwc / temperature, teacher_bwc)
    )
    return temperature**2 * (own - least)


def _own_loss(name: str, function: LabelLoss, *arguments: Tensor) -> Tensor:
    with blamed_on(name):
        loss = function(*arguments)
    if not (isinstance(loss, Tensor) and loss.requires_grad):
        raise InputError(f"{name}: must return a tensor that was computed from the logits.")
    return loss.mean()


def l1_norm(model: nn.Module) -> Tensor:
    """Of the weights of convolutions and linear layers."""
    return torch.stack([weights.abs().sum() for weights in model.parameters() if weights.ndim > 1]).sum()
