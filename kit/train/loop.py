"""The one training loop."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import nn

from kit.data.progress import track
from kit.runtime.errors import KitError
from kit.train.augment import Augmenter
from kit.train.checkpoint import restore_checkpoint, save_checkpoint
from kit.train.learner import Average, Learner
from kit.train.loaders import load_batches
from kit.train.loss import Criterion, l1_norm
from kit.train.model import TileModel
from kit.train.run import CODE_FOLDER
from kit.train.samples import Samples
from kit.train.settings import TrainSettings

log = logging.getLogger(__name__)

CHECKPOINT_EVERY_S = 60
MAX_GRADIENT_NORM = 5.0
OPTIMIZERS = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}


def make_optimizer(model: nn.Module, settings: TrainSettings) -> torch.optim.Optimizer:
    """Adam's steps have one size, so large weights learn slowly; some pretrained ones are ten times a fresh layer's.

    With `relative_lr`, a layer's rate grows with its weights' size before training, counted as the gain of its filters.
    """
    by_gain = defaultdict[int, list[nn.Parameter]](list)  # whole numbers, since each group is an update of its own
    for weights in model.parameters():
        is_scaled = settings.relative_lr and weights.ndim > 1
        gain = float(weights.detach().norm()) / math.sqrt(len(weights)) if is_scaled else 1
        by_gain[max(1, round(gain))].append(weights)
    groups = [{"params": members, "gain": gain} for gain, members in by_gain.items()]
    return OPTIMIZERS[settings.optimizer](groups, settings.lr, weight_decay=settings.weight_decay, fused=True)


def lr_factor(step: int, steps: int, warmup: float) -> float:
    """A linear rise over the `warmup` share of the steps, then half a cosine down to zero."""
    rising = round(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def fit(
    model: TileModel,
    samples: Samples,
    augmenter: Augmenter,
    accelerator: Accelerator,
    checkpoint: Path,
    after_epoch: Callable[[TileModel, int, float], None],
    is_shared: bool = True,
) -> None:
    """Train `model` in place, going on from `checkpoint` if there is one, with the other processes or alone.

    In the first process, `after_epoch` gets the model as it would be kept, the epoch's number and its loss.
    """
    settings, criterion = samples.recipe.train, Criterion(samples.recipe, checkpoint.parent / CODE_FOLDER)
    rank, processes = (accelerator.process_index, accelerator.num_processes) if is_shared else (0, 1)
    epoch_steps = math.ceil((settings.samples_per_epoch or len(samples.recordings)) / settings.batch_size)
    steps, learner = settings.epochs * epoch_steps, Learner(model, samples.labels.embedding_size)
    learner.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer, average = make_optimizer(learner, settings), Average(model, settings, epoch_steps)
    modules = dict(learner.named_children()) | ({} if average.model is model else {"average": average.model})
    done = restore_checkpoint(checkpoint, modules, optimizer, accelerator.scaler) if checkpoint.exists() else 0
    if done:
        log.info("Resuming at step %d of %d", done, steps)
    prepared = accelerator.prepare_model(learner.train(), evaluation_mode=not is_shared)  # which leaves out the sharing
    optimizer = accelerator.prepare_optimizer(optimizer)

    losses, saved_at = [], time.monotonic()
    batches = load_batches(samples, range(done, steps), accelerator.device, rank, processes)
    for step, batch in enumerate(track(batches, "Training", steps, done), done):
        torch.manual_seed(samples.seed_for(step) + rank)
        for group in optimizer.param_groups:
            group["lr"] = settings.lr * group["gain"] * lr_factor(step, steps, settings.warmup)
        power_bwmf, targets = augmenter(batch)
        logits_bwc, embeddings_bwd = prepared(power_bwmf)
        loss = criterion(logits_bwc, embeddings_bwd, targets)
        accelerator.backward(loss + settings.l1 * l1_norm(model) if settings.l1 else loss)
        accelerator.clip_grad_norm_(learner.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        average.update(step + 1)
        if rank:
            continue
        losses.append(loss.detach())

        epoch, into_epoch = divmod(step + 1, epoch_steps)
        if into_epoch == 0 or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
            mean_loss = torch.stack(losses).mean().item()
            if not math.isfinite(mean_loss):
                raise KitError(f"Training diverged by step {step + 1}. Start a new run with a lower train.lr.")
            if into_epoch == 0:  # before the checkpoint, so that a kill loses no point of the curves
                log.info("Epoch %d of %d: loss %.4f", epoch, settings.epochs, mean_loss)
                after_epoch(average.model.eval(), epoch, mean_loss)
                learner.train()
                losses.clear()
            save_checkpoint(checkpoint, step + 1, modules, optimizer, accelerator.scaler)
            saved_at = time.monotonic()
    model.load_state_dict(average.model.state_dict())
    accelerator.free_memory()
