"""The user's torch module as an OpenVINO graph, beside the original to check it against."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from kit.data.own_code import blamed_on, load_callable
from kit.export.capture import Unconvertible, capture
from kit.export.card import Card
from kit.runtime.audio import Floats
from kit.runtime.errors import InputError


def named_tensors(outputs: object, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """At any depth, each with its key if a dict or a named tuple holds it."""
    if isinstance(outputs, Tensor):
        yield name, outputs
    elif isinstance(outputs, Mapping):
        for key, each in outputs.items():
            yield from named_tensors(each, str(key))
    elif isinstance(outputs, tuple | list):
        for field, each in zip_longest(getattr(outputs, "_fields", ()), outputs, fillvalue=""):
            yield from named_tensors(each, field)


class Flattened(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, waves_bt: Tensor) -> list[Tensor]:
        return [tensor for _, tensor in named_tensors(self.module(waves_bt))]


@torch.no_grad()
def convert_torch(card: Card, source: Path) -> tuple[Any, Callable[[Floats], dict[Any, Any]]]:
    """The graph, and a function from one part to the original's outputs."""
    example = torch.rand(1, card.wave.samples) - 0.5
    with blamed_on(card.model), chdir(source.parent):
        module = load_callable(card.model)().cpu().eval()
        keys = [key for key, _ in named_tensors(module(example))]
    if not keys:
        raise InputError(f"{card.model}: its module gives no tensor. Return one, or a tuple or a dict of them.")
    names = [key if key and keys.count(key) == 1 else number for number, key in enumerate(keys)]
    try:
        graph = capture(flattened := Flattened(module), example)
    except Unconvertible as error:
        raise InputError(f"{card.model}: {error}. Export it to ONNX, and import that.") from error
    for result in graph.get_results():  # OpenVINO names them after their nodes, which the user does not know
        result.input_value(0).set_names(set())
    for name, output in zip(names, graph.outputs, strict=True):
        output.set_names({name} if isinstance(name, str) else set())

    @torch.no_grad()
    def original(part_t: Floats) -> dict[Any, Any]:
        return dict(zip(names, flattened(torch.from_numpy(part_t)[None]), strict=True))

    return graph, original
