"""Weights and resumable training state, as safetensors."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from kit.runtime.files import replacing


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    plain = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    with replacing(path) as draft:
        draft.write_bytes(save(plain, metadata))  # save_file would make it readable by its owner alone


def save_checkpoint(
    path: Path, step: int, modules: Mapping[str, nn.Module], optimizer: torch.optim.Optimizer, scaler: Any
) -> None:
    """The schedule, the samples and the dropout all follow from the step, so this is the whole state."""
    tensors = {f"{part}/{name}": each for part, module in modules.items() for name, each in module.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
    save_tensors(path, tensors, {"step": str(step), "scaler": json.dumps(scaler.state_dict() if scaler else {})})


def restore_checkpoint(
    path: Path, modules: Mapping[str, nn.Module], optimizer: torch.optim.Optimizer, scaler: Any
) -> int:
    """Load the state, and return the number of steps that it has taken."""
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in load_file(path).items():
        part, _, name = key.partition("/")
        parts[part][name] = tensor
    for part, module in modules.items():
        module.load_state_dict(parts.pop(part))
    # The fused optimiser needs each moment in its parameter's memory layout, which safetensors does not keep.
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state = {
        int(index): {
            name: tensor if name == "step" else torch.empty_like(parameters[int(index)]).copy_(tensor)
            for name, tensor in moments.items()
        }
        for index, moments in parts.items()
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    if scaler and (scaler_state := json.loads(metadata["scaler"])):
        scaler.load_state_dict(scaler_state)
    return int(metadata["step"])
