import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kit.export.capture import capture
from kit.export.moments import input_moments
from kit.export.quantize import CONVOLUTIONS, quantize
from kit.export.rounding import DAMPING, round_weights
from kit.runtime.network import Graph, import_openvino


def correlated_problem(inputs, seed=0):
    torch.manual_seed(seed)
    seen = (torch.randn(2, inputs, 4) @ torch.randn(2, 4, 500) + 0.3 * torch.randn(2, inputs, 500)).relu()
    return torch.randn(2, 5, inputs), seen


def plain_rounding(weights, moments, order, top_level):
    """One output's weights: round the next, then solve for the best values of all that are left."""
    moments = moments + DAMPING * moments.diagonal().mean() * np.eye(len(weights))
    target = weights / np.abs(weights).max() * top_level
    levels = target.copy()
    for count in range(1, len(order) + 1):
        done, left = order[:count], order[count:]
        levels[done] = levels[done].round().clip(-top_level, top_level)
        pull = moments[np.ix_(left, done)] @ (target - levels)[done]
        levels[left] = target[left] + np.linalg.solve(moments[np.ix_(left, left)], pull)
    return levels


@pytest.mark.parametrize("inputs", [1, 9, 70])
def test_rounding_equals_least_squares_weight_by_weight(inputs):
    weights, seen = correlated_problem(inputs)
    moments = seen @ seen.mT
    order = moments.diagonal(dim1=1, dim2=2).sum(0).argsort(descending=True).numpy()
    expected = plain_rounding(weights[1, 2].double().numpy(), moments[1].double().numpy(), order, 7)
    np.testing.assert_array_equal(round_weights(weights, moments, 7)[0][1, 2], expected)


@given(st.integers(20, 150), st.integers(0, 99))
def test_rounding_changes_the_outputs_less_than_nearest_levels_do(inputs, seed):
    weights, seen = correlated_problem(inputs, seed)
    levels, steps = round_weights(weights, seen @ seen.mT, 64)
    error, nearest_error = (((each * steps - weights) @ seen).norm() for each in (levels, (weights / steps).round()))
    assert levels.abs().max() <= 64
    assert error < 0.8 * nearest_error


def test_dead_weights_and_dead_inputs_round_to_finite_numbers():
    weights = torch.tensor([[[0.0, 0.0], [1.0, -0.5]]])
    levels, steps = round_weights(weights, torch.zeros(1, 2, 2), 64)
    torch.testing.assert_close(levels * steps, weights)


def convolutions(graph):
    return [node for node in graph.get_ordered_ops() if node.get_type_name() in CONVOLUTIONS]


@pytest.mark.parametrize("options", [{}, {"stride": 2, "padding": (1, 2)}, {"groups": 2, "dilation": 2}, {"groups": 4}])
@torch.no_grad()
def test_moments_give_the_energy_of_a_convolutions_outputs(options):
    layer, images = torch.nn.Conv2d(4, 4, (3, 2), bias=False, **options), torch.randn(11, 4, 7, 8)
    graph = capture(layer, images[:1])
    (moments,) = input_moments(graph, convolutions(graph), images.numpy()[:, None])
    weights = layer.weight.reshape(layer.groups, 4 // layer.groups, -1)
    energy = ((weights @ moments) * weights).sum(2).flatten()
    torch.testing.assert_close(energy, layer(images).square().sum((0, 2, 3)), rtol=1e-4, atol=0)


SCORE_TILES = """
import sys, numpy as np
from kit.runtime.network import Graph
graph = Graph(sys.argv[1])
np.save("outputs.npy", [graph(tile) for tile in np.load("tiles.npy")[:, None]])
"""


@torch.no_grad()
def test_weights_cannot_overflow_a_cpu_without_vnni(monkeypatch):
    """Large inputs times large weights of one sign are the worst case."""
    net = torch.nn.Sequential(torch.nn.Conv2d(1, 32, 1), torch.nn.ReLU(), torch.nn.Conv2d(32, 16, 3, bias=False))
    net[0].weight.fill_(1), net[0].bias.zero_(), net[2].weight.uniform_(0.9, 1)
    tiles = np.random.default_rng(0).uniform(0.8, 1, (16, 1, 8, 8)).astype(np.float32)
    openvino = import_openvino()
    graph = quantize(capture(net, torch.from_numpy(tiles[:1])), tiles)
    openvino.save_model(graph, "int8.xml", compress_to_fp16=False)
    np.save("tiles.npy", tiles)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    subprocess.run([sys.executable, "-c", SCORE_TILES, "int8.xml"], check=True)
    np.testing.assert_allclose(np.load("outputs.npy")[:, 0], net(torch.from_numpy(tiles)), rtol=0.01)
    np.testing.assert_allclose(np.load("outputs.npy")[0], Graph(graph)(tiles[:1]), rtol=1e-4)
    weights = [node.input_value(1).get_node().get_type_name() for node in convolutions(graph)]
    assert weights == ["Constant", "Multiply"]


def test_nncf_has_no_telemetry():
    code = "from kit.export.quantize import import_nncf; import_nncf(); from nncf.telemetry import telemetry\n"
    printed = subprocess.run([sys.executable, "-c", code + "print(type(telemetry))"], capture_output=True, text=True)
    assert "MagicMock" in printed.stdout
