"""An outside ONNX model as an OpenVINO graph, and as ONNX Runtime runs it, to check that against."""

from collections.abc import Callable, Sequence
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np
import onnx
import onnxruntime

from kit.export.card import Card
from kit.export.fourier import Values, replace_transforms
from kit.runtime.audio import Floats
from kit.runtime.errors import InputError
from kit.runtime.files import reachable
from kit.runtime.network import openvino_core

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)  # its errors are raised too


def convert_onnx(card: Card, source: Path) -> tuple[Any, Callable[[Floats], Values]]:
    """The graph, and a function from one part to the original's outputs."""
    if not reachable(Path(card.model)).is_file():
        raise InputError(f"{card.model}: no such file. In {source}, give an ONNX file, or module:callable.")
    try:
        session = _open(model := onnx.load(card.model, format="protobuf"))
    except Exception as error:  # protobuf and ONNX Runtime raise kinds of their own
        raise InputError(
            f"{card.model}: not an ONNX model that runs ({_cause(error)}). Export it again; or for torch weights, name "
            "a function that loads them, as module:callable."
        ) from error
    shape, name = _input_shape(session, card, source), session.get_inputs()[0].name
    dtype = np.float16 if "float16" in session.get_inputs()[0].type else np.float32

    def run(session: Any, part_t: Floats) -> Values:
        try:
            outputs = session.run(None, {name: np.resize(part_t, shape).astype(dtype)})
        except Exception as error:
            raise InputError(
                f"{card.model}: cannot take {card.wave.samples} samples ({_cause(error)}). Correct rate_hz and "
                f"window_s in {source}."
            ) from error
        return {each.name: values for each, values in zip(session.get_outputs(), outputs, strict=True)}

    def inner_values(names: Sequence[str]) -> Values:
        (opened := onnx.ModelProto()).CopyFrom(model)
        opened.graph.output.extend(onnx.ValueInfoProto(name=each) for each in dict.fromkeys(names))
        return run(_open(opened), np.ones(1, np.float32))

    run(session, np.ones(1, np.float32))
    replace_transforms(model, inner_values)
    try:
        (graph := openvino_core().read_model(model.SerializeToString())).reshape(shape)
    except RuntimeError as error:
        raise InputError(
            f"{card.model}: OpenVINO cannot convert it ({_cause(error)}). Export it without that operation."
        ) from error
    return graph, lambda part_t: run(session, part_t)


def _open(model: onnx.ModelProto) -> Any:
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])


def _input_shape(session: Any, card: Card, source: Path) -> list[int]:
    given, samples = session.get_inputs()[0].shape or [None, None], card.wave.samples
    shape = [size if isinstance(size, int) else 1 for size in given]
    if len(shape) > 1 and not isinstance(given[-1], int):
        shape[-1] = samples
    if len(session.get_inputs()) > 1 or np.prod(shape[1:]) != samples:
        raise InputError(
            f"{card.model}: takes {', '.join(str(each.shape) for each in session.get_inputs())}, and not one batch of "
            f"audio with {samples} samples. Correct rate_hz and window_s in {source}."
        )
    return shape


def _cause(error: Exception) -> str:
    lines = (line for line in str(error).splitlines() if not line.startswith(("Exception from", "Check ")))
    return shorten(" ".join(lines), 300)
