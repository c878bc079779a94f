"""Imported models. Perch and BirdNET are stood in for by ONNX models with their signatures."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import onnx.parser
import pandas as pd
import pytest
import soundfile
import torch

from bench.stand_in import write_stand_in
from kit.data.class_map import map_classes
from kit.data.messages import third_party_silenced
from kit.export.framing import frame_convolutions
from kit.export.outside import import_model
from kit.runtime.audio import RATE_HZ
from kit.runtime.network import Graph, import_openvino
from kit.runtime.outside import OutsideNetwork
from kit.runtime.rows import score_alone
from kit.runtime.tiles import read_tiles
from kit.runtime.waves import WaveSpec
from kit.train import teachers
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe

SPECIES = {"riser1": "Avis surgens", "faller1": "Avis cadens", "piper1": "Tibia plana", "ticker1": "Horologium sonans"}


@pytest.fixture
def named_data(own_data):
    rows = pd.DataFrame(SPECIES.items(), columns=["primary_label", "scientific_name"])
    rows.to_csv(own_data.root / "taxonomy.csv", index=False)
    return own_data


@pytest.fixture(scope="module")
def perch_card(home, run):
    """It knows the first three classes, by their codes."""
    return write_stand_in(run, [*run.record.classes[:3], "Alia una", "Alia duo", "Alia tres"], home / "perch")


@pytest.fixture(scope="module")
def perch(home, perch_card, data):
    return import_model(perch_card, data, home / "perch" / "run")


class Loudness(torch.nn.Module):
    """BirdNET's signature: 3 s at 48 kHz, and one output."""

    def forward(self, waves):
        return torch.stack([10 * waves.square().mean(1).sqrt() - 2, waves.mean(1)], 1)


def test_a_model_with_its_own_rate_and_window_gives_each_row_its_highest_part(birdclef, named_data):
    with third_party_silenced():
        torch.onnx.export(Loudness(), (torch.ones(1, 144_000),), "net.onnx", dynamo=False)
    Path("names.txt").write_text("Tibia plana_Plain Piper\nAlia una_Another\n")
    Path("net.toml").write_text('model = "net.onnx"\nnames = "names.txt"\nrate_hz = 48000\nwindow_s = 3')
    result = birdclef("import", "net.toml", "--data", named_data.root, "--json").json
    assert set(named_data.classes) - set(result["uncovered"]) == {"piper1"}
    amplitudes = np.repeat([0, 0, 0.3, 0.3, 0.3, 0.1, 0.1, 0.1, 0, 0], RATE_HZ)
    soundfile.write("tone.wav", np.sqrt(2) * amplitudes * np.sin(np.arange(amplitudes.size) / 2), RATE_HZ)
    table = score_alone(OutsideNetwork(Path("runs/net"), ["piper1"]).as_member(), [Path("tone.wav")], ["piper1"])
    np.testing.assert_allclose(table["piper1"], torch.tensor([1.0, -1.0]).sigmoid(), atol=2e-3)


TRANSFORMS = {
    "DFT, opset 17": (17, "shape = Constant<value_ints=[0, 250, 640, 1]>() frames = Reshape(audio, shape)"
                      " spectrum = DFT<axis=2, onesided=1>(frames)"),
    "DFT, opset 20, padded": (20, "shape = Constant<value_ints=[0, 250, 640, 1]>() frames = Reshape(audio, shape)"
                      " length = Constant<value_int=1024>() spectrum = DFT<onesided=1>(frames, length)"),
    "STFT": (17, "shape = Constant<value_ints=[0, -1, 1]>() signal = Reshape(audio, shape)"
             " hop = Constant<value_int=640>() size = Constant<value_int=512>() window = HannWindow(size)"
             " spectrum = STFT(signal, hop, window)"),
}  # fmt: skip


@pytest.mark.parametrize(("opset", "transform"), TRANSFORMS.values(), ids=TRANSFORMS)
def test_fourier_transforms_agree_with_onnx_runtime(data, opset, transform):
    """The import compares the two, here on the real and the imaginary parts of three frequencies."""
    rest = "some = Constant<value_ints=[3, 40, 99]>() picked = Gather<axis=2>(spectrum, some)"
    rest += " first = Constant<value_int=7>() frame = Gather<axis=1>(picked, first) scores = Flatten(frame)"
    text = f'<ir_version: 9, opset_import: ["": {opset}]> net (float[N, 160000] audio) => (float[N, 6] scores)'
    onnx.save(onnx.parser.parse_model(f"{text} {{ {transform} {rest} }}"), "net.onnx")
    Path("names.txt").write_text("".join(f"{number},{name}\n" for number, name in enumerate(data.classes)))
    Path("net.toml").write_text('model = "net.onnx"\nnames = "names.txt"\nrate_hz = 32000\nwindow_s = 5')
    assert import_model(Path("net.toml"), data, Path("run")).record.classes == data.classes
    assert "DFT" not in Path("run/outside.xml").read_text()


@pytest.mark.parametrize(("window_s", "starts_s"), [(5, [65]), (2, [65, 66.5, 68]), (10, [62.5])])
def test_parts_lie_where_they_should_also_in_a_later_piece(window_s, starts_s):
    soundfile.write("ramp.wav", np.arange(100 * RATE_HZ) / RATE_HZ / 100, RATE_HZ, "FLOAT")
    parts = read_tiles(Path("ramp.wav"), WaveSpec(22_050, window_s))
    assert parts.shape == (20, len(starts_s), 22_050 * window_s)
    np.testing.assert_allclose(100 * parts[13, :, 0], starts_s, atol=1e-3)


def test_classes_map_by_code_name_synonym_and_genus(named_data):
    names = ["hooter1", "Avis_surgens", "Avis surgens minor", "Avis alia", "Fistula plana_Piper"]
    assert map_classes(names, named_data, {}, False) == {"riser1": [1, 2], "hooter1": [0]}
    wider = map_classes(names, named_data, {"piper1": "Fistula plana"}, True)
    assert wider == {"riser1": [1, 2], "faller1": [1, 2, 3], "piper1": [4], "hooter1": [0]}


def test_it_is_costed_and_has_weight_only_on_its_classes(birdclef, perch, run, own_data, build):
    ((data := own_data).root / "train_soundscape_labels.csv").unlink()
    Path("birdclef.toml").write_text(f"data = {str(data.root)!r}")
    both = birdclef("plan", run.folder, perch.folder, "--precision", "f32", "--json").json
    alone = birdclef("plan", run.folder, "--precision", "f32", "--out", "alone.toml", "--json").json
    assert (len(both["members"]), both["blend"]) == (2, "rank")
    assert both["projected_seconds"] > alone["projected_seconds"]
    assert "no output for 3" in birdclef("plan", perch.folder).err

    birdclef("plan", run.folder, perch.folder, "--all", "--precision", "f32")
    assert (birdclef("build", "--no-wheels").code, birdclef("dry-run", "--out", "both.csv").code) == (0, 0)
    birdclef("predict", build.folder, data.root / "test_soundscapes", "--out", "own.csv")
    blended, own = (pd.read_csv(name, index_col=0) for name in ("both.csv", "own.csv"))
    outside = score_alone(OutsideNetwork(perch.folder, data.classes).as_member(), data.test_soundscapes(), data.classes)
    np.testing.assert_allclose(blended.iloc[:, :3], ((own + outside) / 2).iloc[:, :3], atol=1e-3)
    np.testing.assert_allclose(blended.iloc[:, 3:], own.iloc[:, 3:], atol=1e-3)


def test_it_teaches_its_own_classes(birdclef, perch, data):
    assert perch.record.metrics.soundscape_auc > 0.85
    assert birdclef("pseudo-label", perch.folder, "--data", data.root, "--json").json["classes"] == 3


def test_embeddings_are_cached_once_and_imitated(perch, data, recipe_path, monkeypatch):
    changes = [f"distill.embeddings={perch.folder}", "distill.embedding_weight=10", "train.epochs=3"]
    train_run(load_recipe(str(recipe_path), changes), data, Path("first"))
    losses = pd.read_csv("first/curves.csv")["loss"]
    assert losses.iloc[-1] < losses[0] / 2 > 2  # the labels' own loss is below 2 from the start
    monkeypatch.setattr(teachers, "OutsideNetwork", None)
    train_run(load_recipe(str(recipe_path), [*changes, "train.epochs=1"]), data, Path("second"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rate_hz": 48000}, "Correct rate_hz and window_s"),
        ({"scores": "logits"}, "no output 'logits'. Use one of: 'embedding'"),
        ({"scores": 0, "embeddings": 1}, "has 7 lines, and the model 32 scores"),
        ({"scores": 0}, "name the same output"),
        ({"activation": "none"}, "gives logits"),
        ({"model": "names.csv"}, "not an ONNX model"),
        ({"model": "missing.onnx"}, "no such file"),
    ],
)
def test_a_wrong_card_is_named_and_leaves_no_run(birdclef, perch_card, data, change, cause):
    values = tomllib.loads(perch_card.read_text()) | change
    (card := perch_card.with_name("wrong.toml")).write_text("\n".join(f"{k} = {v!r}" for k, v in values.items()))
    result = birdclef("import", card, "--data", data.root, "--out", "run")
    assert (result.code, cause in result.err, Path("run").exists()) == (2, True, False), result.err


def test_names_with_a_heading_and_one_missing_are_refused(birdclef, perch_card, data):
    shutil.copy(perch_card, "card.toml")
    shutil.copy(perch_card.with_name("model.onnx"), "model.onnx")
    Path("names.csv").write_text("\n".join(["ebird2021", *data.classes[1:]]))
    assert "looks like a heading" in birdclef("import", "card.toml", "--data", data.root).err


def test_a_long_convolution_becomes_a_product_with_the_same_result():
    ops, rng = import_openvino().opset13, np.random.default_rng(0)
    kernel, wave = (rng.standard_normal(shape, np.float32) for shape in ((6, 1, 256), (2, 1, 3000)))
    audio = ops.parameter(wave.shape, np.float32)
    graph = import_openvino().Model([ops.convolution(audio, kernel, [100], [128], [30], [1])], [audio])
    frame_convolutions(graph)
    assert "Convolution" not in [node.get_type_name() for node in graph.get_ops()]
    expected = torch.conv1d(torch.nn.functional.pad(torch.tensor(wave), (128, 30)), torch.tensor(kernel), stride=100)
    np.testing.assert_allclose(Graph(graph)(wave), expected, atol=1e-3)
