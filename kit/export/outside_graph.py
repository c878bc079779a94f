"""An outside model as an OpenVINO graph, with a fixed input and only the outputs that its card names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kit.data.own_code import blamed_on, is_callable_name, load_callable
from kit.data.progress import third_party_silenced
from kit.export.card import Card
from kit.runtime.audio import Floats
from kit.runtime.errors import InputError, describe_error
from kit.runtime.network import import_openvino, openvino_core

Reference = Callable[[Floats], Floats]  # the original's scores for one part, where the kit can run it


def read_graph(card: Card, source: Path) -> tuple[Any, Reference | None]:
    graph, reference = _from_torch(card, source) if is_callable_name(card.model) else (_from_onnx(card, source), None)
    if card.scores is None and len(graph.outputs) > 1:
        raise InputError(f"{source}: the model has several outputs: {_describe_outputs(graph)}. Name one in `scores`.")
    wanted = [name for name in (card.scores or 0, card.embeddings) if name is not None]
    results = [_find_result(graph, name, source) for name in wanted]
    if len({result.get_name() for result in results}) < len(results):
        raise InputError(f"{source}: scores and embeddings name the same output. Correct one, or remove embeddings.")
    return import_openvino().Model(results, graph.get_parameters()), reference


def _from_onnx(card: Card, source: Path) -> Any:
    if not Path(card.model).is_file():
        raise InputError(f"{card.model}: no such file. In {source}, give an ONNX file, or module:callable.")
    try:
        graph = openvino_core().read_model(card.model)
    except RuntimeError as error:
        cause = " ".join(line for line in str(error).splitlines() if not line.startswith(("Exception from", "Check ")))
        raise InputError(f"{card.model}: OpenVINO cannot read it ({cause.strip()[:300]}). Export it again.") from error
    given, samples = graph.inputs[0].get_partial_shape(), card.wave.samples
    shape = [size.get_length() if size.is_static else 1 for size in given]
    if len(shape) > 1 and samples not in shape and given[len(shape) - 1].is_dynamic:
        shape[-1] = samples
    if len(graph.inputs) > 1 or np.prod(shape[1:]) != samples:
        raise InputError(
            f"{card.model}: takes {', '.join(str(each.get_partial_shape()) for each in graph.inputs)}, and not one "
            f"batch of audio with {samples} samples. Correct rate_hz and window_s in {source}."
        )
    try:
        graph.reshape(shape)
    except RuntimeError as error:
        raise InputError(f"{card.model}: cannot take {samples} samples. Correct rate_hz and window_s.") from error
    return graph


def _from_torch(card: Card, source: Path) -> tuple[Any, Reference]:
    import torch

    example = torch.rand(1, card.wave.samples) - 0.5
    with blamed_on(card.model), torch.no_grad():
        (module := load_callable(card.model, source.parent)().cpu().eval())(example)
    try:
        with torch.no_grad(), third_party_silenced():
            graph = import_openvino().convert_model(module, example_input=example, input=list(example.shape))
    except Exception as error:  # the tracer and OpenVINO raise many kinds
        raise InputError(
            f"{card.model}: OpenVINO cannot convert it ({describe_error(error)}). Export it to ONNX, and import that."
        ) from error

    def reference(part_t: Floats) -> Floats:
        with torch.no_grad():
            outputs = module(torch.from_numpy(part_t)[None])
        if isinstance(outputs, dict):
            outputs = [outputs[card.scores]] if isinstance(card.scores, str) else list(outputs.values())
        number = card.scores if isinstance(card.scores, int) else 0
        return (outputs if isinstance(outputs, torch.Tensor) else outputs[number]).numpy().ravel()

    return graph, reference


def _find_result(graph: Any, wanted: int | str, source: Path) -> Any:
    for number, (result, output) in enumerate(zip(graph.get_results(), graph.outputs, strict=True)):
        if wanted == number or wanted in output.get_names():
            return result
    raise InputError(f"{source}: the model has no output {wanted!r}. Use one of: {_describe_outputs(graph)}.")


def _describe_outputs(graph: Any) -> str:
    names = (repr(each.get_any_name()) if each.get_names() else number for number, each in enumerate(graph.outputs))
    return ", ".join(f"{name} {each.get_partial_shape()}" for name, each in zip(names, graph.outputs, strict=True))
