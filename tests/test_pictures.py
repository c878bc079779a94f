import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from kit.train.material import gather_material
from kit.train.preview import draw_preview
from kit.train.recipe import load_recipe


def test_the_page_is_self_contained_and_says_what_was_done(birdclef, own_data):
    hostile, path = "<script>$\\x$", own_data.root / "train_metadata.csv"
    shutil.copy(own_data.root / "train_audio/riser1/clip0.ogg", own_data.root / "train_audio/piper1/clip1.ogg")
    table = pd.read_csv(path).assign(latitude=[10.3, 60, 60, None] * 5 + [60] * 4, longitude=77)
    table.replace("riser1", hostile).to_csv(path, index=False)
    own_data.sample_path.write_text(own_data.sample_path.read_text().replace("riser1", hostile))
    assert birdclef("check", "--data", own_data.root, "--recipe", "paper-2024", "--html", "r.html").code == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 3
    assert ("<script>" in page, "&lt;script&gt;" in page) == (False, True)
    for words in (
        "5 recordings of 5 species lie within 4,000 km",
        "5 recordings of 5 species have no coordinates, and stay in with the weight 0.1",
        "4 recordings of 1 species lie farther, but stay in with the weight 0.1",
        "10 recordings of 5 species lie farther, and are left out",
        "riser1/clip0.ogg, piper1/clip1.ogg",
    ):
        assert words in page


def test_the_preview_shows_each_augmentation_that_the_recipe_uses(data):
    recipe = load_recipe("paper-2024", [f"noise.folders={data.root / 'unlabeled_soundscapes'}"])
    rows, background = draw_preview(gather_material(recipe, data), 1).subfigs
    images = {axes.get_ylabel(): axes.images[0].get_array() for axes in rows.axes}
    assert list(images) == ["Before", "Grid shuffle", "Mixing", "Noise", "Background", "XY masking", "As trained"]
    assert [(image == images["Before"]).all() for image in images.values()] == [True] + [False] * 6
    assert [axes.get_title() for axes in background.axes] == ["soundscape_300.ogg", "Its background"]


@pytest.mark.parametrize(("name", "code"), [("p.png", 0), ("train_metadata.csv", 2)])
def test_preview_writes_only_a_picture(birdclef, data, name, code):
    assert birdclef("preview", "standard", "--data", data.root, "--out", name).code == code
    assert Path(name).exists() == (code == 0)


def test_a_run_has_its_curves(run, folded_run):
    curves = pd.read_csv(run.folder / "curves.csv")
    assert curves["epoch"].tolist() == list(range(1, 13))
    assert curves["loss"].iloc[-1] < curves["loss"].iloc[0]
    assert curves["soundscape_auc"].iloc[-1] == pytest.approx(run.record.metrics.soundscape_auc, abs=1e-3)
    assert pd.read_csv(folded_run.folder / "curves.csv")["out_of_fold_accuracy"].count() == 2
    assert "Accuracy on held-out" in (folded_run.folder / "curves.svg").read_text()
