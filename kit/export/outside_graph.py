"""An outside model as an OpenVINO graph, with a fixed input and only the outputs that its card names."""

from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np

from kit.data.own_code import blamed_on, is_callable_name, load_callable
from kit.export.card import Card
from kit.export.framing import frame_convolutions
from kit.export.from_onnx import convert_onnx
from kit.runtime.audio import Floats
from kit.runtime.errors import InputError
from kit.runtime.network import import_openvino

Reference = Callable[[Floats], Floats]  # the original's scores for one part


def read_graph(card: Card, source: Path) -> tuple[Any, Reference]:
    graph, original = (_convert_torch if is_callable_name(card.model) else convert_onnx)(card, source)
    frame_convolutions(graph)
    if card.scores is None and len(graph.outputs) > 1:
        raise InputError(f"{source}: the model has several outputs: {_describe_outputs(graph)}. Name one in `scores`.")
    wanted = [name for name in (card.scores or 0, card.embeddings) if name is not None]
    results = [_find_result(graph, name, source) for name in wanted]
    if len({result.get_name() for result in results}) < len(results):
        raise InputError(f"{source}: scores and embeddings name the same output. Correct one, or remove embeddings.")

    def reference(part_t: Floats) -> Floats:
        outputs, name = original(part_t), card.scores or 0
        return np.asarray(outputs[name] if isinstance(name, str) else [*outputs.values()][name])[0].ravel()

    return import_openvino().Model(results, graph.get_parameters()), reference


def _convert_torch(card: Card, source: Path) -> tuple[Any, Callable[[Floats], dict[Any, Any]]]:
    import torch

    from kit.export.capture import Unconvertible, capture

    example = torch.rand(1, card.wave.samples) - 0.5

    def original(part_t: Floats) -> dict[str | int, Any]:
        with torch.no_grad():
            outputs = module(torch.from_numpy(part_t)[None])
        listed = [outputs] if isinstance(outputs, torch.Tensor) else outputs
        pairs = outputs.items() if isinstance(outputs, dict) else enumerate(listed)
        return {name: each for name, each in pairs if each is not None}

    with blamed_on(card.model), chdir(source.parent):
        module = load_callable(card.model)().cpu().eval()
        names = list(original(example[0].numpy()))
    try:
        graph = capture(module, example)
    except Unconvertible as error:
        raise InputError(f"{card.model}: {error}. Export it to ONNX, and import that.") from error
    for output in graph.outputs:  # OpenVINO names them after their nodes, which the user does not know
        output.set_names(set())
    for name, output in zip(names, graph.outputs, strict=False):
        output.add_names({name} if isinstance(name, str) else set())
    return graph, original


def _find_result(graph: Any, wanted: int | str, source: Path) -> Any:
    for number, (result, output) in enumerate(zip(graph.get_results(), graph.outputs, strict=True)):
        if wanted == number or wanted in output.get_names():
            return result
    raise InputError(f"{source}: the model has no output {wanted!r}. Use one of: {_describe_outputs(graph)}.")


def _describe_outputs(graph: Any) -> str:
    names = (repr(each.get_any_name()) if each.get_names() else number for number, each in enumerate(graph.outputs))
    return ", ".join(f"{name} {each.get_partial_shape()}" for name, each in zip(names, graph.outputs, strict=True))
