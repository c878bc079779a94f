"""Long convolutions over audio, such as a spectrogram's, as a product of frames. Axes: o outputs, f frames, k taps.

OpenVINO takes ten times as long for such a convolution if it is padded.
"""

from typing import Any

import numpy as np

from kit.runtime.network import import_openvino

FEWEST_TAPS = 128
MOST_OVERLAP = 16  # frames that share a sample, each with a copy of it


def frame_convolutions(graph: Any) -> None:
    ops = import_openvino().opset13
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "Convolution" or any(each.get_partial_shape().is_dynamic for each in node.inputs()):
            continue
        (outputs, channels, *kernel), settings = node.get_input_shape(1), node.get_attributes()
        taps, hop, gap = kernel[0], settings["strides"][0], settings["dilations"][0]
        if (channels, len(kernel), gap) != (1, 1, 1) or not FEWEST_TAPS <= taps <= MOST_OVERLAP * hop:
            continue
        batch, _, frames = node.get_output_shape(0)
        waves = ops.reshape(node.input_value(0), [batch, -1], False)
        padded = ops.pad(waves, [0, *settings["pads_begin"]], [0, *settings["pads_end"]], "constant")
        frames_fk = ops.gather(padded, (hop * np.arange(frames)[:, None] + np.arange(taps)).astype(np.int32), 1)
        product_fo = ops.matmul(frames_fk, ops.reshape(node.input_value(1), [outputs, taps], False), False, True)
        node.output(0).replace(ops.transpose(product_fo, [0, 2, 1]).output(0))
