import numpy as np
import pytest
import torch

from kit.export.convert import check_tiles, convert, require_agreement
from kit.runtime.errors import InputError, KitError
from kit.runtime.mel import MelSpec
from kit.runtime.network import Network, openvino_core
from kit.train.model import TileModel, load_model
from kit.train.settings import ModelSettings

MEL = MelSpec(n_mels=64, hop=1000)


def make_model(backbone="resnet10t", **settings):
    torch.manual_seed(0)
    model = TileModel(ModelSettings(backbone=backbone, pretrained=False, width=16, **settings), MEL, 3)
    if model.head.context and not model.head.blocks:
        torch.nn.init.normal_(model.head.listen.weight)
    return model.eval()


def logits(model, tiles):
    return model.logits(model.encode(tiles))


@pytest.fixture(scope="module")
def tiles(data):
    return check_tiles(data.test_soundscapes(), MEL)[0]


@pytest.mark.parametrize(
    ("settings", "moved"),
    [
        ({"context": 0, "bridge": True, "pool_margin_s": 2.5}, 1),
        ({"context": 1}, 2),
        ({"context": 9}, 6),
        ({"context": 1, "bridge": True}, 3),
        ({"context": 1, "bridge": True, "pool_margin_s": 2.5}, 4),
        ({"context": 0, "blocks": 2}, 1),
        ({"context": 2, "blocks": 2}, 5),
    ],
)
def test_a_tile_moves_only_the_windows_within_reach(tiles, settings, moved):
    model = make_model(**settings)
    steps = model.encode(tiles)
    changed = np.concatenate([steps[:1] + np.arange(16, dtype=np.float32), steps[1:]])
    difference = np.abs(model.logits(steps) - model.logits(changed)).max(1)
    assert np.flatnonzero(difference > 1e-6).tolist() == list(range(moved))
    assert min(model.head.reach, 5) == moved - 1


def test_attention_equals_torchs_own_layer():
    block, steps = make_model(blocks=1, heads=4).head.blocks[0], torch.randn(2, 7, 16)
    plain = torch.nn.MultiheadAttention(16, 4, batch_first=True)
    plain.in_proj_weight, plain.in_proj_bias, plain.out_proj = block.ask.weight, block.ask.bias, block.answer[0]
    audible = torch.ones(7, 7, dtype=torch.bool).tril(2)
    expected = block.norm(steps + plain(steps, steps, steps, attn_mask=~audible)[0])
    torch.testing.assert_close(block(steps, audible), expected)


@pytest.mark.parametrize("settings", [{"bridge": True, "pool_margin_s": 1}, {"blocks": 2}])
def test_an_exported_head_scores_a_long_file_in_stretches_as_torch_does_at_once(tiles, tmp_path, settings):
    model = make_model(context=2, **settings)
    convert(model, MEL, ["a", "b", "c"], tmp_path)
    steps = np.random.default_rng(0).standard_normal((150, *model.encode(tiles).shape[1:]), np.float32)
    np.testing.assert_allclose(Network(tmp_path, "abc").logits(steps), model.logits(steps), atol=1e-4)
    require_agreement(model, tmp_path, [tiles[:1]], tmp_path)


def test_silu_can_be_replaced_throughout():
    kinds = {type(module) for module in make_model("efficientnet_b0", silu="hardswish").modules()}
    assert (torch.nn.Hardswish in kinds, torch.nn.SiLU in kinds) == (True, False)


def test_export_removes_weights_that_breed_denormals(tiles, tmp_path):
    model = make_model()
    with torch.no_grad():
        stem = model.encoder.backbone.net
        stem.conv1[3].weight[0] = 1e-40
        stem.conv1[3].weight[1], stem.conv1[4].weight[1] = 1e-6, 1e-6  # tiny only once folded together
    convert(model, MEL, ["a", "b", "c"], tmp_path)
    require_agreement(model, tmp_path, [tiles], tmp_path)
    nodes = openvino_core().read_model(tmp_path / "encoder.xml").get_ops()
    values = np.concatenate(
        [node.data.ravel() for node in nodes if node.get_type_name() == "Constant" and node.data.size > 1]
    )
    assert np.abs(values[values != 0]).min() >= 1e-8


def test_a_file_is_scored_as_training_scores_it_at_any_gain(tiles):
    model = make_model(context=1)
    np.testing.assert_allclose(logits(model, 100 * tiles), model(torch.from_numpy(tiles)[None])[0].detach(), atol=1e-4)


def test_silence_gets_a_score(tiles):
    assert np.isfinite(logits(make_model(), 0 * tiles)).all()


@pytest.mark.parametrize(
    ("backbone", "drop_stages"),
    [("efficientnet_b0", 0), ("mobilenetv3_small_050", 1), ("test_convnext", 0), ("test_vit", 0), ("test_mambaout", 0)],
)
def test_backbone_families_export_faithfully(tiles, tmp_path, backbone, drop_stages):
    model = make_model(backbone, drop_stages=drop_stages, context=1)
    convert(model, MEL, ["a", "b", "c"], tmp_path)
    require_agreement(model, tmp_path, [tiles, tiles[:1]], tmp_path)


def test_an_unknown_backbone_is_named():
    with pytest.raises(InputError, match="resnet19"):
        make_model("resnet19")


def test_export_fails_when_openvino_differs_from_torch(run, data, tmp_path):
    recipe, weights = run.record.recipe, run.folder / "model-0.safetensors"
    model = load_model(weights, recipe, 6)
    convert(model, recipe.mel, run.record.classes, tmp_path)
    with torch.no_grad():
        model.head.classify.bias[3] += 0.05
    with pytest.raises(KitError, match=r"differ from torch's by 0\.05"):
        require_agreement(model, tmp_path, check_tiles(data.other_audio(2), recipe.mel), weights)
