from pathlib import Path

import pytest

from kit.data.documents import fingerprint
from kit.runtime.errors import InputError
from kit.runtime.mel import MelSpec
from kit.train.recipe import load_recipe


def test_standard_is_a_whole_b0_on_the_2024_winners_spectrogram():
    recipe = load_recipe("standard")
    assert recipe.model.backbone.startswith("efficientnet_b0")
    assert (recipe.model.drop_stages, recipe.model.context) == (0, 1)
    assert recipe.mel == MelSpec(128, 1024, 500, 40, 15_000)


def test_best_leaves_room_for_pseudo_labels():
    assert load_recipe("best", ["pseudo.labels=labels"]).labelled.chance > 0
    with pytest.raises(InputError, match="one soundscape at most"):
        load_recipe("best", ["pseudo.labels=labels", "pseudo.chance=0.9"])


def test_extend_and_overrides_change_single_keys():
    Path("recipes").mkdir()
    Path("recipes/base.toml").write_text('extend = "quick"\n[train]\nlr = 0.5\nepochs = 7\n')
    Path("recipes/mine.toml").write_bytes('extend = "base.toml"\r\n[train]\r\nepochs = 8\r\n'.encode("utf-8-sig"))
    recipe = load_recipe(
        "recipes/mine.toml", ["model.backbone=resnet34", "model.pretrained=False", "augment.mix=[1, 0.5]"]
    )
    assert (recipe.train.lr, recipe.train.epochs, recipe.mel) == (0.5, 8, load_recipe("quick").mel)
    assert (recipe.model.backbone, recipe.model.pretrained, recipe.augment.mix) == ("resnet34", False, [1, 0.5])


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("train.epoch=3", "train.epoch is not a setting"),
        ("mel.nmels=3", "mel.nmels is not a setting"),
        ("train.epochs=0", "train.epochs is 0"),
        ("train.lr=nan", "train.lr"),
        ("mel.fmax_hz=20000", "fmax_hz <= 16000"),
        ("epochs", "SECTION.KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(override, named):
    with pytest.raises(InputError, match=named):
        load_recipe("quick", [override])


@pytest.mark.parametrize(
    ("recipe", "override", "named"),
    [("paper-2024", "model.heads=7", "multiple of heads"), ("standard", "mel.margin_s=2.5", "do not overlap")],
)
def test_settings_that_do_not_go_together_are_named(recipe, override, named):
    with pytest.raises(InputError, match=named):
        load_recipe(recipe, [override])


@pytest.mark.parametrize(("text", "named"), [('extend = "r.toml"', "extends itself"), ("[model", "cannot be parsed")])
def test_a_bad_file_is_named(text, named):
    Path("r.toml").write_text(text)
    with pytest.raises(InputError, match=rf"r\.toml.*{named}"):
        load_recipe("r.toml")


def test_later_settings_do_not_stop_a_run_of_release_0_1_from_resuming():
    Path("old.toml").write_text('[model]\nbackbone = "efficientnet_b0.ra_in1k"\ncontext = 1')
    assert fingerprint(load_recipe("old.toml").deciding_values()) == "0b59ae3d2ab2a3a8"  # as that release wrote it
    for change in ("model.silu=relu", "mel.margin_s=1"):
        assert load_recipe("old.toml", [change]).deciding_values() != load_recipe("old.toml").deciding_values()
