"""The one training loop."""

import logging
import math
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader

from kit.data.progress import track
from kit.runtime.ensemble import usable_cores
from kit.runtime.errors import KitError
from kit.train.augment import Augmenter, mixup
from kit.train.checkpoint import restore_checkpoint, save_checkpoint
from kit.train.loss import l1_norm, label_loss
from kit.train.model import TileModel
from kit.train.recipe import Recipe, TrainSettings
from kit.train.samples import Batch, Samples

log = logging.getLogger(__name__)

CHECKPOINT_EVERY_S = 60
MAX_LOADERS = 12
LOADER_BATCHES = 3  # that each loader can have under way
SHARED_MEMORY = Path("/dev/shm")
MAX_GRADIENT_NORM = 5.0
OPTIMIZERS = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}


def make_accelerator(settings: TrainSettings) -> Accelerator:
    """`auto` takes a half precision only where the hardware has one, since an emulated one is slower than float32."""
    precision = settings.mixed_precision
    if precision == "auto" and torch.cuda.is_available():
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    elif precision == "auto":
        precision = "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "no"
    return Accelerator(mixed_precision=precision)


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


def count_loaders(recipe: Recipe, device: torch.device) -> int:
    """As many as have room for their batches in shared memory, of which a container may have little."""
    if device.type != "cuda":
        return 0  # the model needs every core
    layers = 1 + sum(recipe.augment.mix) + bool(recipe.noise.folders)
    batch_bytes = 4 * recipe.train.batch_size * layers * recipe.sample_frames * recipe.mel.hop
    free_bytes = shutil.disk_usage(SHARED_MEMORY).free if SHARED_MEMORY.is_dir() else math.inf
    return int(min(usable_cores(), MAX_LOADERS, free_bytes / (LOADER_BATCHES * batch_bytes)))


def fit(
    model: TileModel,
    samples: Samples,
    augmenter: Augmenter,
    accelerator: Accelerator,
    checkpoint: Path,
    after_epoch: Callable[[int, float], None],
) -> None:
    """Train `model` in place, going on from `checkpoint` if there is one. `after_epoch` gets its number and loss."""
    settings = samples.recipe.train
    epoch_steps = math.ceil((settings.samples_per_epoch or len(samples.recordings)) / settings.batch_size)
    steps = settings.epochs * epoch_steps
    model.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = make_optimizer(model, settings)
    done = restore_checkpoint(checkpoint, model, optimizer, accelerator.scaler) if checkpoint.exists() else 0
    if done:
        log.info("Resuming at step %d of %d", done, steps)
    prepared, optimizer = accelerator.prepare(model.train(), optimizer)

    loaders = count_loaders(samples.recipe, accelerator.device)
    batches = DataLoader(
        samples,
        settings.batch_size,
        sampler=range(done * settings.batch_size, steps * settings.batch_size),
        num_workers=loaders,
        collate_fn=samples.collate,
        # Forked loaders share the cached audio; any other kind would each get a copy.
        multiprocessing_context="fork" if loaders and sys.platform == "linux" else None,
        pin_memory=accelerator.device.type == "cuda",
    )
    losses, saved_at = [], time.monotonic()
    for step, batch in enumerate(track(batches, "Training", steps, done), done):
        torch.manual_seed(samples.seed_for(step))
        for group in optimizer.param_groups:
            group["lr"] = settings.lr * group["gain"] * lr_factor(step, steps, settings.warmup)
        batch = Batch(*(tensor.to(accelerator.device, non_blocking=True) for tensor in batch))
        power_bwmf, targets_bwc, weights_bwc = mixup(augmenter(batch), batch, samples.recipe.augment.mixup)
        loss = label_loss(prepared(power_bwmf), targets_bwc, weights_bwc, settings)
        accelerator.backward(loss + settings.l1 * l1_norm(model) if settings.l1 else loss)
        accelerator.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())

        epoch, into_epoch = divmod(step + 1, epoch_steps)
        if into_epoch == 0 or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
            mean_loss = torch.stack(losses).mean().item()
            if not math.isfinite(mean_loss):
                raise KitError(f"Training diverged by step {step + 1}. Start a new run with a lower train.lr.")
            if into_epoch == 0:  # before the checkpoint, so that a kill loses no point of the curves
                log.info("Epoch %d of %d: loss %.4f", epoch, settings.epochs, mean_loss)
                after_epoch(epoch, mean_loss)
                losses.clear()
            save_checkpoint(checkpoint, step + 1, model, optimizer, accelerator.scaler)
            saved_at = time.monotonic()
    accelerator.free_memory()
