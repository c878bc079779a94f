"""The devices that train: one, or one for each process that `accelerate launch` starts."""

from datetime import timedelta

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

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
