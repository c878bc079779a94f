"""A model with what only its training needs: a layer that imitates embeddings, and an average of its weights."""

from copy import deepcopy

from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from kit.train.model import TileModel
from kit.train.settings import TrainSettings

EMA_WARMUP = 10  # steps; early weights are poor, so the average forgets them fast


class Learner(nn.Module):
    def __init__(self, model: TileModel, embedding_size: int) -> None:
        super().__init__()
        self.model = model
        self.imitate = nn.Linear(model.head.classify.in_features, embedding_size) if embedding_size else None

    def forward(self, power_bwmf: Tensor) -> tuple[Tensor, Tensor | None]:
        """The logits, and the embeddings."""
        steps_bwsd = self.model.steps(power_bwmf)
        return self.model.head(steps_bwsd), self.imitate(steps_bwsd.mean(2)) if self.imitate else None


class Average:
    """Of the weights and the batch-norm statistics. Without a setting for it, it is the model itself."""

    def __init__(self, model: TileModel, settings: TrainSettings, epoch_steps: int) -> None:
        self.settings, self.epoch_steps = settings, epoch_steps
        self.model = deepcopy(model).requires_grad_(False) if settings.ema or settings.average_epochs else model
        self.pair = [[t for t in each.state_dict().values() if t.is_floating_point()] for each in (self.model, model)]

    def update(self, steps_done: int) -> None:
        settings, (epoch, into_epoch) = self.settings, divmod(steps_done, self.epoch_steps)
        if settings.ema:
            kept = min(settings.ema, steps_done / (steps_done + EMA_WARMUP))
        elif settings.average_epochs and not into_epoch:
            kept = 1 - 1 / max(1, epoch - max(0, settings.epochs - settings.average_epochs))
        else:
            return
        get_ema_multi_avg_fn(kept)(*self.pair, None)
