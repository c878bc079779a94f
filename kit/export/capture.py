"""A torch module as an OpenVINO graph."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram, draft_export, export
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from kit.data.messages import third_party_silenced
from kit.runtime.errors import KitError, describe_error
from kit.runtime.network import import_openvino


class Unconvertible(KitError):
    """Why torch or OpenVINO refuses a module."""


@torch.no_grad()
@third_party_silenced()
def capture(module: nn.Module, example: Tensor, free_axis: int | None = None) -> Any:
    """For inputs of the example's shape, and of any length along `free_axis`.

    A branch on the input's values, such as an assert, is fixed as the example takes it. So compare the graph with the
    module afterwards, on real audio.
    """
    shape = [-1 if axis == free_axis else size for axis, size in enumerate(example.shape)]
    try:
        program = _export(module, example, {} if free_axis is None else {free_axis: Dim.DYNAMIC})
        return import_openvino().convert_model(program, input=shape)
    except Exception as error:  # both raise many kinds
        summary = " ".join(str(error).partition("Summary:")[2].replace("--", "").split())  # OpenVINO's, after its trace
        raise Unconvertible(f"OpenVINO cannot convert it ({summary or describe_error(error)})") from error


def _export(module: nn.Module, example: Tensor, free_axes: dict[int, Any]) -> ExportedProgram:
    try:
        return export(module, (example,), dynamic_shapes=[free_axes])
    except GuardOnDataDependentSymNode:
        return draft_export(module, (example,), dynamic_shapes=[free_axes])  # slower, since it computes the values too
