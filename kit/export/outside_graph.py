"""An outside model as an OpenVINO graph, with a fixed input and only the outputs that its card names."""

from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np

from kit.data.messages import third_party_silenced
from kit.data.own_code import blamed_on, is_callable_name, load_callable
from kit.export.card import Card
from kit.export.framing import frame_convolutions
from kit.export.from_onnx import convert_onnx
from kit.runtime.audio import Floats
from kit.runtime.errors import InputError, describe_error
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


def _convert_torch(card: Card, source: Path) -> tuple[Any, Callable[[Floats], dict[str, Any]]]:
    import torch

    example = torch.rand(1, card.wave.samples) - 0.5
    with blamed_on(card.model), torch.no_grad(), chdir(source.parent):
        (module := load_callable(card.model)().cpu().eval())(example)
    try:
        with torch.no_grad(), third_party_silenced():
            graph = import_openvino().convert_model(module, example_input=example, input=list(example.shape))
    except Exception as error:  # the tracer and OpenVINO raise many kinds
        raise InputError(
            f"{card.model}: OpenVINO cannot convert it ({describe_error(error)}). Export it to ONNX, and import that."
        ) from error

    def original(part_t: Floats) -> dict[str, Any]:
        with torch.no_grad():
            outputs = module(torch.from_numpy(part_t)[None])
        listed = [outputs] if isinstance(outputs, torch.Tensor) else outputs
        return outputs if isinstance(outputs, dict) else {str(number): each for number, each in enumerate(listed)}

    return graph, original


def _find_result(graph: Any, wanted: int | str, source: Path) -> Any:
    for number, (result, output) in enumerate(zip(graph.get_results(), graph.outputs, strict=True)):
        if wanted == number or wanted in output.get_names():
            return result
    raise InputError(f"{source}: the model has no output {wanted!r}. Use one of: {_describe_outputs(graph)}.")


def _describe_outputs(graph: Any) -> str:
    names = (repr(each.get_any_name()) if each.get_names() else number for number, each in enumerate(graph.outputs))
    return ", ".join(f"{name} {each.get_partial_shape()}" for name, each in zip(names, graph.outputs, strict=True))
