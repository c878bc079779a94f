"""Training one model to its weights file: those of its last epoch, or of its best."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from accelerate import Accelerator
from safetensors import safe_open

from kit.runtime.audio import Floats
from kit.train.augment import Augmenter
from kit.train.checkpoint import save_tensors
from kit.train.loop import fit
from kit.train.model import TileModel
from kit.train.samples import Samples

log = logging.getLogger(__name__)


def train_model(
    samples: Samples,
    backgrounds: Sequence[Floats],
    accelerator: Accelerator,
    path: Path,
    judge: Callable[[TileModel], float] | None = None,
    record: Callable[[TileModel, int, float], None] | None = None,
) -> None:
    """Going on from what a stopped attempt left beside `path`. `record` gets each epoch's number and loss."""
    checkpoint, best = (path.with_name(path.name.replace("model", kind)) for kind in ("checkpoint", "best"))
    torch.manual_seed(samples.seed_for(0))
    model = TileModel(samples.recipe.model, samples.recipe.mel, len(samples.column))

    def after_epoch(epoch: int, loss: float) -> None:
        if record:
            record(model, epoch, loss)
        if judge and (score := judge(model.eval())) >= _stored_score(best):  # a tie goes to the longer training
            log.info("Epoch %d is the best so far, with %.4f", epoch, score)
            save_tensors(best, model.state_dict(), {"score": repr(score)})
        model.train()

    fit(
        model, samples, Augmenter(samples.recipe, backgrounds, accelerator.device), accelerator, checkpoint, after_epoch
    )
    if best.exists():
        best.replace(path)
    else:
        save_tensors(path, model.state_dict())
    checkpoint.unlink(missing_ok=True)


def _stored_score(path: Path) -> float:
    if not path.exists():
        return -1.0
    with safe_open(path, "pt") as file:
        return float(file.metadata()["score"])
