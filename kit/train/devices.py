"""The devices that train: one, or one for each process that `accelerate launch` starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState

from kit.runtime.errors import InputError
from kit.train.settings import TrainSettings

PATIENCE = timedelta(days=1)  # the others wait while the first process caches and validates


def make_accelerator(settings: TrainSettings) -> Accelerator:
    """`auto` takes a half precision only where the hardware has one, since an emulated one is slower than float32."""
    precision = settings.mixed_precision
    if precision == "auto" and torch.cuda.is_available():
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    elif precision == "auto":
        precision = "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "no"
    AcceleratorState._reset_state()  # or a process's runs could not differ in their precision
    # timm keeps layers that only its own classifier uses.
    handlers = [InitProcessGroupKwargs(timeout=PATIENCE), DistributedDataParallelKwargs(find_unused_parameters=True)]
    accelerator = Accelerator(
        mixed_precision=precision, cpu=not torch.accelerator.is_available(), kwargs_handlers=handlers
    )
    if settings.batch_size % (count := accelerator.num_processes) or settings.batch_size < 2 * count:
        raise InputError(
            f"train.batch_size: {count} processes cannot share {settings.batch_size} samples. "
            f"Set it to a multiple of {count}, and to {2 * count} at least."
        )
    return accelerator


@contextmanager
def scale_restored(accelerator: Accelerator) -> Iterator[None]:
    """Round training that one process does alone, since in float16 all must scale their gradients alike."""
    state = accelerator.scaler.state_dict() if accelerator.scaler else None
    yield
    if state:
        accelerator.scaler.load_state_dict(state)
