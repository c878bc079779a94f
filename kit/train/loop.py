"""The one training loop."""

import logging
import math
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch import nn
from torch.utils.data import DataLoader

from kit.data.progress import track
from kit.runtime.ensemble import usable_cores
from kit.runtime.errors import KitError
from kit.train.augment import Augmenter
from kit.train.checkpoint import restore_checkpoint, save_checkpoint
from kit.train.learner import Average, Learner
from kit.train.loss import Criterion, l1_norm
from kit.train.model import TileModel
from kit.train.recipe import Recipe
from kit.train.run import CODE_FOLDER
from kit.train.samples import Batch, Samples
from kit.train.settings import TrainSettings

log = logging.getLogger(__name__)

CHECKPOINT_EVERY_S = 60
MAX_LOADERS = 12
LOADER_BATCHES = 3  # that each loader can have under way
SHARED_MEMORY = Path("/dev/shm")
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


def count_loaders(recipe: Recipe, device: torch.device, processes: int = 1) -> int:
    """As many as have room for their batches in shared memory, of which a container may have little."""
    if device.type != "cuda":
        return 0  # the model needs every core
    layers = 1 + max(1, sum(recipe.augment.mix)) + bool(recipe.noise.folders)
    batch_bytes = 4 * recipe.train.batch_size * layers * recipe.sample_frames * recipe.mel.hop
    free_bytes = shutil.disk_usage(SHARED_MEMORY).free if SHARED_MEMORY.is_dir() else math.inf
    return int(min(-(-usable_cores() // processes), MAX_LOADERS, free_bytes / (LOADER_BATCHES * batch_bytes)))


def load_batches(samples: Samples, steps: range, device: torch.device, rank: int, processes: int) -> Iterable[Batch]:
    """This process's share of each step's samples, so that a batch is the same on any number of devices."""
    size, loaders = samples.recipe.train.batch_size, count_loaders(samples.recipe, device, processes)
    batches = DataLoader(
        samples,
        size // processes,
        sampler=range(steps.start * size + rank, steps.stop * size, processes),
        num_workers=loaders,
        collate_fn=samples.collate,
        # Forked loaders share the cached audio; any other kind would each get a copy.
        multiprocessing_context="fork" if loaders and sys.platform == "linux" else None,
        pin_memory=device.type == "cuda",
    )
    return (send_to_device(batch, device, non_blocking=True) for batch in batches)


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
