import numpy as np
import pytest
import torch

from kit.export.convert import check_tiles, convert, require_agreement
from kit.runtime.errors import InputError, KitError
from kit.runtime.mel import MelSpec
from kit.train.model import TileModel, load_model
from kit.train.recipe import ModelSettings

MEL = MelSpec(n_mels=64, hop=1000)


def make_model(backbone="resnet10t", **settings):
    torch.manual_seed(0)
    model = TileModel(ModelSettings(backbone=backbone, pretrained=False, width=16, **settings), MEL, 3)
    if model.head.context:
        torch.nn.init.normal_(model.head.listen.weight)
    return model.eval()


@pytest.fixture(scope="module")
def tiles(data):
    return check_tiles(data.test_soundscapes(), MEL)[0]


@pytest.mark.parametrize(("context", "moved"), [(0, [2]), (1, [1, 2, 3]), (9, [0, 1, 2, 3, 4, 5])])
def test_a_tile_reaches_only_its_context(tiles, context, moved):
    model, changed = make_model(context=context), tiles.copy()
    changed[2] = tiles[2, ::-1]
    difference = (model.file_logits(tiles) - model.file_logits(changed)).abs().amax(1)
    assert np.flatnonzero(difference > 1e-6).tolist() == moved


def test_a_file_is_scored_as_training_scores_it_at_any_gain(tiles):
    model = make_model(context=1)
    torch.testing.assert_close(
        model.file_logits(100 * tiles), model(torch.from_numpy(tiles)[None])[0], atol=1e-4, rtol=0
    )


def test_silence_gets_a_score(tiles):
    assert np.isfinite(make_model().predict(0 * tiles)).all()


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
