"""An encoder in INT8. NNCF calibrates the activations, and the convolutions' weights are rounded by `rounding`."""

import logging
import math
import os
from types import ModuleType
from typing import Any

import numpy as np
import torch

from kit.data.messages import third_party_silenced
from kit.export.moments import input_moments
from kit.export.rounding import round_weights
from kit.runtime.audio import Floats
from kit.runtime.network import full_batches, import_openvino

# Without VNNI, two products of a byte and a weight are added in 16 bits, which only 7-bit weights never overflow.
TOP_LEVEL = 64
DEPTHWISE_TOP_LEVEL = 127  # those kernels add in 32 bits
SMALL_MAP = 1024  # positions; INT8 saves a depthwise convolution only memory traffic, and a map this small has little
MAX_KERNEL_INPUTS = 4608  # rounding costs the cube of this; a larger kernel gets NNCF's nearest levels
CONVOLUTIONS = ("Convolution", "GroupConvolution")


def import_nncf() -> ModuleType:
    import_openvino()
    os.environ["NNCF_CI"] = "1"  # NNCF's only switch for its telemetry
    with third_party_silenced():
        import nncf

    nncf.set_log_level(logging.ERROR)
    return nncf


def quantize(encoder: Any, tiles_wmf: Floats) -> Any:
    """A copy of the encoder, calibrated on the tiles."""
    heavy, batches = _heavy_layers(encoder), full_batches(tiles_wmf, encoder.input().shape[0])
    quantized = _calibrate(encoder, {node.friendly_name for node in heavy}, batches)
    by_name = {node.friendly_name: node for node in quantized.get_ops()}
    convolutions = [node for node in heavy if _can_round(node)]
    for node, moments_gkk in zip(convolutions, input_moments(encoder, convolutions, batches), strict=True):
        by_name[node.friendly_name].input(1).replace_source_output(_rounded_weights(node, moments_gkk))
    return quantized


def _heavy_layers(encoder: Any) -> list[Any]:
    """Those that INT8 makes faster.

    All else stays in float, where it costs little and rounding it would cost much: the logarithm, the first
    convolution, residual sums, and squeeze-and-excitation, whose convolutions see a single position.
    """
    nodes = encoder.get_ordered_ops()
    convolutions = [node for node in nodes if node.get_type_name() in CONVOLUTIONS]
    batch = encoder.input().shape[0]
    products = [node for node in nodes if node.get_type_name() == "MatMul" and _weights(node) is not None]
    return [node for node in convolutions[1:] if _gains(node)] + [
        node for node in products if math.prod(list(node.get_output_shape(0))[:-1]) > batch
    ]


def _gains(convolution: Any) -> bool:
    positions = math.prod(list(convolution.get_input_shape(0))[2:])
    return positions > (SMALL_MAP if _is_depthwise(convolution) else 1)


def _is_depthwise(convolution: Any) -> bool:
    return convolution.get_type_name() == "GroupConvolution" and list(convolution.get_input_shape(1))[1:3] == [1, 1]


def _calibrate(encoder: Any, heavy: set[str], batches: list[Floats]) -> Any:
    nncf = import_nncf()
    from nncf.quantization.range_estimator import RangeEstimatorParametersSet

    light = [
        n.friendly_name for n in encoder.get_ops() if n.get_type_name() != "Constant" and n.friendly_name not in heavy
    ]
    settings = nncf.AdvancedQuantizationParameters(
        overflow_fix=nncf.OverflowFix.ENABLE,
        disable_bias_correction=True,  # it would correct for weights that are then replaced
        activations_range_estimator_params=RangeEstimatorParametersSet.HISTOGRAM,
    )
    with third_party_silenced():
        return nncf.quantize(
            encoder,
            nncf.Dataset(batches),
            preset=nncf.QuantizationPreset.MIXED,  # unsigned activations: signed ones cost the weights another bit
            subset_size=len(batches),
            ignored_scope=nncf.IgnoredScope(names=light, validate=False),
            advanced_parameters=settings,
        )


def _weights(node: Any) -> Floats | None:
    source = node.input_value(1).get_node()
    return source.data if source.get_type_name() == "Constant" else None


def _can_round(node: Any) -> bool:
    weights = _weights(node)
    is_planar = node.get_type_name() in CONVOLUTIONS and len(node.get_input_shape(0)) == 4
    return is_planar and weights is not None and math.prod(weights.shape[-3:]) <= MAX_KERNEL_INPUTS


def _rounded_weights(convolution: Any, moments_gkk: torch.Tensor) -> Any:
    """Bytes times a step for each output channel: the form in which OpenVINO takes INT8 weights."""
    ops, weights = import_openvino().opset13, torch.tensor(_weights(convolution))
    top_level = DEPTHWISE_TOP_LEVEL if _is_depthwise(convolution) else TOP_LEVEL
    weights_gok = weights.reshape(len(moments_gkk), weights.shape[-4], -1)
    levels, steps = round_weights(weights_gok, moments_gkk, top_level)
    whole = ops.convert(ops.constant(levels.reshape(weights.shape).numpy().astype(np.int8)), np.float32)
    return ops.multiply(whole, steps.reshape(*weights.shape[:-3], 1, 1, 1).numpy()).output(0)
