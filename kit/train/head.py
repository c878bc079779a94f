"""The head: from the tiles' features to a logit for each window and class.

Axes: b clips, w windows of a clip, s time steps of a tile, t time steps of a clip, d features, c classes.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from kit.runtime.audio import WINDOW_S
from kit.train.settings import ModelSettings


class AttentionBlock(nn.Module):
    """Self-attention over time, a residual and LayerNorm. It has no feed-forward layer and no positions."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.heads = settings.heads
        self.ask = nn.Linear(settings.width, 3 * settings.width)
        self.answer = nn.Sequential(nn.Linear(settings.width, settings.width), nn.Dropout(settings.dropout))
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, steps_btd: Tensor, audible_tt: Tensor) -> Tensor:
        parts = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.ask(steps_btd).chunk(3, 2))
        query, key, value = parts
        heard_btd = scaled_dot_product_attention(query, key, value, audible_tt).transpose(1, 2).flatten(2)
        return self.norm(steps_btd + self.answer(heard_btd))


class Head(nn.Module):
    """Hears the tiles within `context` by attention; or, without attention blocks, through their mean."""

    def __init__(self, settings: ModelSettings, steps: int, classes: int) -> None:
        super().__init__()
        self.context, width = settings.context, settings.width
        # A call that a tile's edge has cut in two is put together again by a convolution over the steps.
        is_bridged = bool(self.context) and settings.bridge
        self.bridge = nn.Conv1d(width, width, steps // 2 * 2 + 1, padding=steps // 2) if is_bridged else None
        self.margin_steps = round(steps * settings.pool_margin_s / WINDOW_S) if self.context else 0
        # How many tiles away the audio can be that changes a window's logits.
        self.reach = is_bridged + self.context * max(1, settings.blocks) + bool(self.margin_steps)
        self.blocks = nn.ModuleList(AttentionBlock(settings) for _ in range(settings.blocks))
        if self.context and not self.blocks:
            self.listen = nn.Linear(width, width, bias=False)
            nn.init.zeros_(self.listen.weight)  # neighbours count only as far as training finds them useful
        self.classify = nn.Linear(width, classes)
        nn.init.constant_(self.classify.bias, -2.0)
        self.focus = nn.Linear(width, classes) if settings.pool == "attention" else None

    def forward(self, steps_bwsd: Tensor) -> Tensor:
        if self.bridge:
            bridged_bdt = self.bridge(steps_bwsd.flatten(1, 2).relu().transpose(1, 2))
            steps_bwsd = steps_bwsd + bridged_bdt.transpose(1, 2).reshape_as(steps_bwsd)
        position_w = torch.arange(steps_bwsd.shape[1], device=steps_bwsd.device)
        distance_ww = (position_w[:, None] - position_w).abs()
        steps_bwsd = self.attend(steps_bwsd, distance_ww) if self.blocks else self.add_mean(steps_bwsd, distance_ww)
        logits_bwsc = self.widen(self.classify(steps_bwsd).float())
        if self.focus:  # the head of sound event detection: each class weighs the steps in its own way
            return (self.widen(self.focus(steps_bwsd).float()).tanh().softmax(2) * logits_bwsc).sum(2)
        # Log-mean-exp over time: a call in any one step is enough.
        peak_bwc = logits_bwsc.amax(2)
        return peak_bwc + (logits_bwsc - peak_bwc[:, :, None]).exp().mean(2).log()

    def widen(self, logits_bwsc: Tensor) -> Tensor:
        """Give each window the nearest steps of its neighbours too; at an end, its own in their place."""
        if not self.margin_steps:
            return logits_bwsc
        opening, closing = logits_bwsc[:, :, : self.margin_steps], logits_bwsc[:, :, -self.margin_steps :]
        before = torch.cat([opening[:, :1], closing], 1)[:, :-1]
        after = torch.cat([opening, closing[:, -1:]], 1)[:, 1:]
        return torch.cat([before, logits_bwsc, after], 2)

    def attend(self, steps_bwsd: Tensor, distance_ww: Tensor) -> Tensor:
        _, windows, steps, _ = steps_bwsd.shape
        near_wsws = (distance_ww <= self.context)[:, None, :, None].expand(-1, steps, -1, steps)
        steps_btd, audible_tt = steps_bwsd.flatten(1, 2), near_wsws.reshape(windows * steps, -1)
        for block in self.blocks:
            steps_btd = block(steps_btd, audible_tt)
        return steps_btd.reshape_as(steps_bwsd)

    def add_mean(self, steps_bwsd: Tensor, distance_ww: Tensor) -> Tensor:
        if self.context:
            near_ww = ((distance_ww > 0) & (distance_ww <= self.context)).float()
            neighbours_bwd = near_ww / near_ww.sum(1, keepdim=True).clamp(min=1) @ steps_bwsd.relu().mean(2)
            steps_bwsd = steps_bwsd + self.listen(neighbours_bwd)[:, :, None]
        return steps_bwsd.relu()
