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
from kit.train.model import TileModel, blank_model
from kit.train.run import CODE_FOLDER
from kit.train.samples import Samples
from kit.train.start import Start
from kit.train.transplant import transplant

log = logging.getLogger(__name__)


def train_model(
    samples: Samples,
    backgrounds: Sequence[Floats],
    accelerator: Accelerator,
    path: Path,
    judge: Callable[[TileModel], float] | None = None,
    record: Callable[[TileModel, int, float], None] | None = None,
    start: Start | None = None,
    is_shared: bool = True,
) -> None:
    """Going on from what a stopped attempt left beside `path`. `record` gets each epoch's number and loss."""
    checkpoint, best = beside(path, "checkpoint"), beside(path, "best")
    recipe, classes, code = samples.recipe, samples.classes, path.parent / CODE_FOLDER
    torch.manual_seed(samples.seed_for(0))
    if start:
        transplant(start, model := blank_model(recipe, len(classes), code), classes, samples.fold)
    else:
        model = TileModel(recipe.model, recipe.mel, len(classes), code)

    def after_epoch(kept: TileModel, epoch: int, loss: float) -> None:
        if record:
            record(kept, epoch, loss)
        if judge and (score := judge(kept)) >= _stored_score(best):  # a tie goes to the longer training
            log.info("Epoch %d is the best so far, with %.4f", epoch, score)
            save_tensors(best, kept.state_dict(), {"score": repr(score)})

    augmenter = Augmenter(recipe, backgrounds, accelerator.device, code)
    fit(model, samples, augmenter, accelerator, checkpoint, after_epoch, is_shared)
    if accelerator.is_main_process:
        if best.exists():
            best.replace(path)
        else:
            save_tensors(path, model.state_dict())
        checkpoint.unlink(missing_ok=True)


def beside(weights_path: Path, kind: str) -> Path:
    return weights_path.with_name(weights_path.name.replace("model", kind))


def _stored_score(path: Path) -> float:
    if not path.exists():
        return -1.0
    with safe_open(path, "pt") as file:
        return float(file.metadata()["score"])
