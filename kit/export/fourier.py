"""An ONNX model's Fourier transforms as products with a matrix. OpenVINO gets its DFT wrong, and its STFT is slow.

Axes: n samples of a frame, k frequencies, p the real and the imaginary part.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array

Values = dict[str, Any]  # of tensors, by name, in one run of the model


def replace_transforms(model: onnx.ModelProto, run: Callable[[Sequence[str]], Values]) -> None:
    """Those of real signals along their last axis. `run` gives the named tensors, and so the sizes."""
    transforms = [node for node in model.graph.node if node.op_type in ("DFT", "STFT")]
    if not transforms:
        return
    values, nodes = run([name for node in transforms for name in node.input if name]), []
    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    for node in model.graph.node:
        if node.op_type in ("DFT", "STFT"):
            inputs = [values.get(name) for name in [*node.input, "", "", ""]]
            options = {each.name: each.i for each in node.attribute}
            nodes += (
                _dft(node, inputs, options, opset) if node.op_type == "DFT" else _stft(node, inputs, options)
            ) or [node]
        else:
            nodes.append(node)
    graph = onnx.GraphProto(node=nodes)
    model.graph.ClearField("node")
    model.graph.node.extend(graph.node)


def _basis_nkp(samples: int, length: int, is_onesided: int) -> Any:
    """For frames of `samples`, which are padded or cut to `length`."""
    spectrum_nk = (np.fft.rfft if is_onesided else np.fft.fft)(np.eye(samples), length)
    return np.stack([spectrum_nk.real, spectrum_nk.imag], axis=2)


def _constant(name: str, value: Any, dtype: Any = np.int64) -> onnx.NodeProto:
    return make_node("Constant", [], [name], value=from_array(np.ascontiguousarray(value, dtype)))


def _dft(node: onnx.NodeProto, inputs: Sequence[Any], options: dict[str, int], opset: int) -> list[onnx.NodeProto]:
    (signal, length, axis), out = inputs[:3], node.output[0]
    axis = options.get("axis", 1 if opset < 20 else -2) if axis is None else axis.item()
    if options.get("inverse") or signal.shape[-1] != 1 or axis % signal.ndim != signal.ndim - 2:
        return []
    samples, kept = signal.shape[-2], [0] * (signal.ndim - 2)
    basis_nkp = _basis_nkp(samples, samples if length is None else length.item(), options.get("onesided", 0))
    return [
        _constant(f"{out}/flat", [*kept, samples]),
        _constant(f"{out}/basis", basis_nkp.reshape(samples, -1), signal.dtype),
        _constant(f"{out}/parts", [*kept, -1, 2]),
        make_node("Reshape", [node.input[0], f"{out}/flat"], [f"{out}/frames"]),
        make_node("MatMul", [f"{out}/frames", f"{out}/basis"], [f"{out}/product"]),
        make_node("Reshape", [f"{out}/product", f"{out}/parts"], [out]),
    ]


def _stft(node: onnx.NodeProto, inputs: Sequence[Any], options: dict[str, int]) -> list[onnx.NodeProto]:
    (signal, hop, window_n, length), out = inputs[:4], node.output[0]
    if signal.ndim == 3 and signal.shape[2] != 1:
        return []
    window_n = np.ones(length.item()) if window_n is None else window_n
    basis_nkp = window_n[:, None, None] * _basis_nkp(len(window_n), len(window_n), options.get("onesided", 1))
    return [
        _constant(f"{out}/channel", [0, 1, -1]),
        _constant(f"{out}/basis", basis_nkp.reshape(len(window_n), 1, -1).T, signal.dtype),
        _constant(f"{out}/parts", [0, 0, -1, 2]),
        make_node("Reshape", [node.input[0], f"{out}/channel"], [f"{out}/signal"]),
        make_node("Conv", [f"{out}/signal", f"{out}/basis"], [f"{out}/product"], strides=[hop.item()]),
        make_node("Transpose", [f"{out}/product"], [f"{out}/frames"], perm=[0, 2, 1]),
        make_node("Reshape", [f"{out}/frames", f"{out}/parts"], [out]),
    ]
