"""An outside model as an OpenVINO graph, with a fixed input and only the outputs that its card names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kit.data.own_code import is_callable_name
from kit.export.card import Card
from kit.export.framing import frame_convolutions
from kit.export.from_onnx import convert_onnx
from kit.runtime.audio import Floats
from kit.runtime.errors import InputError
from kit.runtime.network import import_openvino

Reference = Callable[[Floats], Floats]  # the original's scores for one part


def read_graph(card: Card, source: Path) -> tuple[Any, Reference]:
    if is_callable_name(card.model):
        from kit.export.from_torch import convert_torch  # here, so that an ONNX model costs no import of torch

        graph, original = convert_torch(card, source)
    else:
        graph, original = convert_onnx(card, source)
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


def _find_result(graph: Any, wanted: int | str, source: Path) -> Any:
    for number, (result, output) in enumerate(zip(graph.get_results(), graph.outputs, strict=True)):
        if wanted == number or wanted in output.get_names():
            return result
    raise InputError(f"{source}: the model has no output {wanted!r}. Use one of: {_describe_outputs(graph)}.")


def _describe_outputs(graph: Any) -> str:
    names = (repr(each.get_any_name()) if each.get_names() else number for number, each in enumerate(graph.outputs))
    return ", ".join(f"{name} {each.get_partial_shape()}" for name, each in zip(names, graph.outputs, strict=True))
