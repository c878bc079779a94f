"""The processes that make batches for the training device."""

import math
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import torch
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader

from kit.runtime.crew import usable_cores
from kit.train.recipe import Recipe
from kit.train.samples import Batch, Samples

CAN_FORK = sys.platform == "linux"  # forked loaders share the cached audio; any other kind each get a copy
MAX_LOADERS = 12 if CAN_FORK else 4
LOADER_BATCHES = 3  # that each loader can have under way
SHARED_MEMORY = Path("/dev/shm")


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
        multiprocessing_context="fork" if loaders and CAN_FORK else None,
        pin_memory=device.type == "cuda",
    )
    return (send_to_device(batch, device, non_blocking=True) for batch in batches)
