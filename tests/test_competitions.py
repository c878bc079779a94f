import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from kit.data.competition import load_competition
from kit.data.folder import DataFolder
from kit.data.geography import distances_km
from kit.data.metrics import padded_cmap
from kit.data.resources import SHIPPED
from kit.data.soundscapes import training_stems
from kit.plan.sources import labelled_evidence
from kit.runtime.errors import InputError
from kit.runtime.priors import site_and_hour
from kit.train.material import gather_material
from kit.train.recipe import load_recipe
from kit.train.run import comparable_aucs, open_run

BRIEF = ["--set", "train.epochs=1", "--set", "train.samples_per_epoch=16"]
RANGES = "filename,start,end,primary_label\n"


def test_padded_cmap_by_hand():
    truth = pd.DataFrame({"heard": [1, 0, 1], "absent": [0, 0, 0]})
    scores = pd.DataFrame({"absent": [0.9, 0.2, 0.1], "heard": [0.8, 0.5, 0.1]})
    # After the five rows of ones, the positives come 6th and 8th.
    assert padded_cmap(truth, scores) == pytest.approx(((5 + 6 / 6 + 7 / 8) / 7 + 1) / 2)


def test_2023_is_scored_by_padded_cmap_and_cannot_be_probed(birdclef, build, data, home):
    Path("solution.csv").write_text("row_id,a\nx_5,0\nx_10,1\n")
    Path("scores.csv").write_text("row_id,a\nx_10,0.1\nx_5,0.2\n")
    year = ["--competition", "birdclef-2023"]
    assert birdclef("score", "scores.csv", "solution.csv", *year, "--json").json["score"] == pytest.approx(41 / 42)
    assert birdclef("build", home / "plan.toml", "--data", data.root, "--out", "b", "--no-wheels", *year).code == 0
    refused = birdclef("probe", "plan", "b", "--groups", "n_recordings", "--submissions", "3", "--out", "c")
    assert "only AUC can be probed" in refused.err


@pytest.mark.parametrize(("year", "place"), [(2023, (-1.29, 36.82)), (2025, (6.76, -74.21)), (2026, (-19, -56.7))])
def test_each_years_region(year, place):
    inside, london = distances_km([place, (51.5, 0)], load_competition(f"birdclef-{year}").region)
    assert inside < 1 < 5000 < london


def test_next_years_competition_is_one_file(birdclef, own_data):
    text = (SHIPPED / "datasets_meta/birdclef-2026.toml").read_text().replace("2026", "2031")
    Path("next.toml").write_text(text.replace("train.csv", "clips.csv"))
    (own_data.root / "train_metadata.csv").rename(own_data.root / "train.csv")
    assert "add --competition birdclef-2025 or birdclef-2026" in birdclef("check", "--data", own_data.root).err
    (own_data.root / "train.csv").rename(own_data.root / "clips.csv")
    assert birdclef("check", "--data", own_data.root, "--competition", "next.toml", "--json").json["recordings"] == 24


def test_ranges_give_the_same_truth_as_rows_and_doubled_ones_merge(own_data):
    expected = own_data.labelled_soundscapes.truth.iloc[1:]
    lines = []
    for row, heard in expected.iterrows():
        stem, _, end = row.rpartition("_")
        times = f"{stem}.ogg,00:00:{int(end) - 5:02},00:00:{int(end):02}"
        names = list(heard.index[heard == 1])
        lines += [f"{times},{';'.join(names)}", f"{times},{';'.join(names[:1])}"]
    (own_data.root / "train_soundscape_labels.csv").write_text(RANGES + "\n".join(lines))
    reopened = DataFolder(own_data.root, own_data.competition)
    pd.testing.assert_frame_equal(reopened.labelled_soundscapes.truth, expected, check_names=False)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("soundscape_200.ogg,5,soon,riser1", "line 2: 'soon' is not a time"),
        ("soundscape_200.ogg,10,5,riser1", "line 2: 10 to 5 is no stretch"),
        ("soundscape_200.ogg,0,5,Riser1", "Riser1 is no class, but riser1 is"),
        ("elsewhere.ogg,0,5,riser1", "no audio for elsewhere_5"),
    ],
)
def test_a_bad_range_is_named(own_data, row, cause):
    (own_data.root / "train_soundscape_labels.csv").write_text(RANGES + row)
    with pytest.raises(InputError, match=cause):
        _ = own_data.labelled_soundscapes


def test_files_that_were_trained_on_judge_nothing(birdclef, run, data, recipe_path):
    command = ["train", recipe_path, "--data", data.root, *BRIEF]
    assert birdclef(*command, "--out", "half", "--set", "labelled.chance=0.5").code == 0
    assert birdclef(*command, "--out", "heir", "--set", "train.init=half").code == 0
    assert birdclef(*command, "--out", "all", "--set", "labelled.chance=0.5", "--set", "labelled.held_out=0").code == 0
    half, heir, everything = (open_run(Path(name)) for name in ("half", "heir", "all"))
    (trained,) = half.record.trained_soundscapes
    assert heir.record.trained_soundscapes == [trained]
    assert trained not in Path("half/soundscapes.csv").read_text()
    assert birdclef("pseudo-label", "half", "--data", data.root).code == 0
    student = gather_material(load_recipe(str(recipe_path), ["pseudo.labels=labels"]), data)
    assert student.lessons.trained_stems == {trained}
    assert everything.record.metrics.soundscape_auc is None
    evidence = labelled_evidence([half, heir, everything], data)
    assert (list(evidence.scores), len(evidence.stems), trained in evidence.stems) == ([0, 1], 1, False)
    assert list(labelled_evidence([half, run], data).scores) == [1]  # rather than judge both on one file
    assert comparable_aucs([half, run]) == [None, None]
    assert "names no site" in birdclef(*command, "--set", "labelled.chance=1", "--set", "labelled.split=site").err


@pytest.fixture(scope="module")
def data26(real_data, data, tmp_path_factory):
    """The real tables. As in the competition, the insects' sound types have no clips."""
    root = shutil.copytree(
        real_data / "real-metadata/2026", tmp_path_factory.mktemp("26") / "data", copy_function=shutil.copyfile
    )
    root.chmod(0o755)
    folder, clip = DataFolder(root, load_competition("birdclef-2026")), data.root / "train_audio/riser1/clip0.ogg"
    soundfile.write(minute := root / "minute.wav", np.random.default_rng(0).normal(0, 0.01, 60 * 8000), 8000)
    rows = [(name, f"{name}/XC{number}.ogg") for number, name in enumerate(folder.classes) if "son" not in name]
    pd.DataFrame(rows, columns=["primary_label", "filename"]).to_csv(root / "train.csv", index=False)
    links = {f"train_audio/{name}": clip for _, name in rows}
    links |= {
        f"train_soundscapes/{name}": minute for name in pd.read_csv(root / "train_soundscapes_labels.csv").filename
    }
    links |= {f"test_soundscapes/BC2026_Test_000{n}_S05_20250227_010002.ogg": minute for n in (1, 2)}
    for name, target in links.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(target)
    return folder


def test_the_real_labels_of_2026(data26):
    labelled = data26.labelled_soundscapes
    assert (len(data26.classes), data26.classes[:3]) == (234, ["1161364", "116570", "1176823"])
    assert (len(labelled.paths), len(labelled.truth), labelled.truth.any().sum()) == (66, 739, 75)
    clipless = [name for name in data26.classes if "son" in name]
    for by_site in (False, True):
        stems = training_stems(labelled, by_site, 0.3, clipless)
        trained, held_out = labelled.only(stems), labelled.without(stems)
        assert trained.truth[clipless].any().equals(labelled.truth[clipless].any())
        sites = [{site_and_hour(path.stem)[0] for path in part.paths} for part in (trained, held_out)]
        assert sites[0].isdisjoint(sites[1]) == by_site
        assert 10 <= len(held_out.paths) <= 20


def test_2026_goes_from_train_to_a_valid_submission(birdclef, data26, recipe_path, known_costs):
    Path("birdclef.toml").write_text(f"data = {str(data26.root)!r}\ncompetition = 'birdclef-2026'")
    settings = ["labelled.chance=0.5", "labelled.held_out=0.06", "data.cache_mb=0"]
    assert birdclef("train", recipe_path, *BRIEF, *(f"--set={each}" for each in settings)).code == 0
    for command in (["plan", "--precision", "f32"], ["build", "--no-wheels"], ["dry-run", "--out", "out.csv"]):
        assert birdclef(*command).code == 0
    header, *rows = Path("out.csv").read_text().splitlines()
    assert header == data26.sample_path.read_text().splitlines()[0]
    assert (len(rows), rows[3].partition(",")[0]) == (24, "BC2026_Test_0001_S05_20250227_010002_20")
    assert pd.read_csv("out.csv", index_col=0).stack().between(0, 1).all()


def test_the_real_metadata_of_2023(real_data, data):
    table = gzip.decompress((real_data / "real-metadata/2023/train_metadata_extended.csv.gz").read_bytes())
    Path("train_metadata.csv").write_bytes(table)
    metadata = pd.read_csv("train_metadata.csv")
    Path("sample_submission.csv").write_text(",".join(["row_id", *metadata["primary_label"].unique()]))
    for name in (some := metadata[::20])["filename"]:
        (path := Path("train_audio", name)).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(data.root / "train_audio/riser1/clip0.ogg")
    folder = DataFolder(Path(), load_competition("birdclef-2023"))
    recordings = gather_material(load_recipe("quick"), folder).recordings
    assert (len(folder.classes), len(recordings)) == (264, len(some))
    in_kenya = distances_km([each.place for each in recordings if each.place], folder.competition.region) == 0
    assert in_kenya.mean() == pytest.approx(0.18, abs=0.03)
