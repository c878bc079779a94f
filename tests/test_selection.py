"""Which recordings training uses, and how much each counts: geography, cleaning, extra folders and duplicates."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from kit.data.catalogue import read_catalogue
from kit.data.cleaning import cleaned_recordings, weighted_by_rating
from kit.data.competition import load_competition
from kit.data.duplicates import find_duplicates
from kit.data.folder import DataFolder
from kit.data.folds import assign_folds
from kit.data.geography import GeographySettings, distance_weights, distances_km, near_region, survey
from kit.data.recording import Recording, Span
from kit.data.weights import balanced_shares
from kit.runtime.audio import RATE_HZ, count_samples, read_audio
from kit.runtime.errors import InputError
from kit.train.material import gather_material
from kit.train.recipe import load_recipe

GHATS = load_competition().region
PAPERS = GeographySettings(max_km=4000)
KM_PER_DEGREE = 111.195


def recording(species="a", **fields):
    return Recording(
        **{"filename": "", "path": Path(), "secondary": (), "author": "", "samples": 1} | fields, primary=species
    )


def test_distances_are_great_circles_to_the_nearest_point_and_zero_inside():
    np.testing.assert_allclose(distances_km([(0, 90), (-90, 0), (0, 0)], [[(0, 0)]]), [10007.5, 10007.5, 0], atol=0.1)
    assert distances_km([(51.5074, -0.1278)], [[(48.8566, 2.3522)]])[0] == pytest.approx(343.6, abs=0.5)
    assert distances_km([(0, 179), (0, 181)], [[(0, -179)]]) == pytest.approx([2 * KM_PER_DEGREE, 0], abs=0.1)
    assert distances_km([(0, 12)], [[(-5, 0), (5, 0), (5, 10), (-5, 10)]])[0] == pytest.approx(
        2 * KM_PER_DEGREE, abs=0.1
    )
    assert not distances_km([(10.33, 76.95), (11.41, 76.70), (13.50, 75.09), (17.92, 73.66)], GHATS).any()
    assert distances_km([(12.97, 77.59), (19.07, 72.87), (9.93, 78.12)], GHATS).all()


def test_the_distance_weight_is_the_papers_cosine_above_a_floor():
    distances = np.array([0, 1000, 2000, 3000, 4000, 8000, np.nan])
    expected = [2, 1.70711, 1, 0.29289, 0.1, 0.1, 0.1]
    np.testing.assert_allclose(distance_weights(distances, 4000, PAPERS), expected, atol=1e-5)
    flat = GeographySettings(cosine=False)
    np.testing.assert_allclose(distance_weights(distances, 4000, flat), [1] * 5 + [0.1] * 2)


@given(st.floats(1, 20_000), st.floats(1e-6, 1), st.booleans())
def test_it_is_positive_and_never_rises(max_km, floor, cosine):
    weights = distance_weights(np.linspace(0, 20_000, 2000), max_km, GeographySettings(floor=floor, cosine=cosine))
    assert (weights.min() >= floor, np.diff(weights).max() <= 0) == (True, True)


def test_the_weight_is_w_l_over_the_species_count_after_the_cut():
    kilometres = {"a": [0, 2000, 5000, 6000, None], "b": [9000, 7000], "c": [1000]}
    recordings = [
        recording(s, place=(km is not None and (0, km / KM_PER_DEGREE)) or None) for s in "abc" for km in kilometres[s]
    ]
    fates = ["near", "near", "cut", "cut", "unplaced", "spared", "spared", "near"]
    assert survey(recordings, [[(0, 0)]], 4000, PAPERS)["fate"].tolist() == fates
    expected = np.array([2 / 3, 1 / 3, 0.1 / 3, 0.1 / 2, 0.1 / 2, 1.70711])
    shares = balanced_shares(near_region(recordings, [[(0, 0)]], PAPERS), 1)
    np.testing.assert_allclose(shares, expected / expected.sum(), rtol=1e-4)


def test_the_cut_empties_no_species_in_any_fold_and_does_not_change_what_validates(own_data):
    path = own_data.root / "train_metadata.csv"
    pd.read_csv(path).assign(latitude=[10.3, 50, 50, "None"] * 6, longitude=77).to_csv(path, index=False)
    cut, whole = (
        gather_material(load_recipe("quick", ["train.folds=4", f"geography.max_km={km}"]), own_data)
        for km in (500, "none")
    )
    assert cut.folds == whole.folds
    assert sorted(len(cut.training_part(fold)) for fold in range(4)) == [6, 12, 12, 18]
    assert all({r.primary for r in cut.training_part(fold)} == set(own_data.classes) for fold in range(4))


def folder_of(table, data):
    """A competition folder with this metadata, whose recordings are all one short file."""
    soundfile.write("one.wav", np.ones(99), RATE_HZ)
    for filename in table["filename"]:
        (link := Path("real/train_audio", filename)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(Path("one.wav").absolute())
    table.to_csv("real/train_metadata.csv", index=False)
    Path("real/sample_submission.csv").write_text(",".join(["row_id", *table["primary_label"].unique()]))
    return DataFolder(Path("real"), data.competition)


def test_the_real_2024_table_has_the_papers_five_groups(birdclef, real_data, data):
    table = pd.read_csv(real_data / "real-metadata/2024/train_metadata_reduced.csv.gz")
    folder = folder_of(table.assign(filename=table["filepath"].str.removeprefix("data/train_audio/")), data)
    groups = birdclef("check", "--data", folder.root, "--json").json["groups"]
    assert groups == {"1-20": 34, "21-50": 47, "51-100": 27, "101-200": 33, "201+": 41}


@pytest.mark.parametrize(
    ("year", "south", "north", "west", "east"), [(2022, 18.9, 22.3, -160.3, -154.8), (2023, -4.7, 5.0, 33.9, 41.9)]
)
def test_the_real_tables_with_coordinates_keep_every_species(real_data, data, year, south, north, west, east):
    table = pd.read_csv(next((real_data / "real-metadata" / str(year)).glob("train_metadata*")))
    recordings = read_catalogue(folder_of(table, data)).recordings
    region = [[(south, west), (north, west), (north, east), (south, east)]]
    found = survey(recordings, region, 4000, PAPERS)
    is_inside = table["latitude"].between(south, north) & table["longitude"].between(west, east)
    assert (found["weight"][is_inside] == 2).all()
    assert ((found["fate"] == "unplaced") == table["latitude"].isna()).all()
    kept = near_region(recordings, region, PAPERS)
    assert {r.primary for r in kept} == set(table["primary_label"])
    assert (len(kept) < len(recordings), balanced_shares(kept, 1).min() > 0) == (True, True)


def test_ratings_weigh_and_unrated_counts_as_average():
    weights = [r.weight for r in weighted_by_rating([recording(rating=rating) for rating in (5, 2.5, 0.25, None)])]
    assert weights == pytest.approx([1, 0.5, 0.1, 1.6 / 3])


def test_a_rating_of_zero_or_none_is_unrated(own_data):
    path = own_data.root / "train_metadata.csv"
    pd.read_csv(path).assign(rating=["0", "", "None", "3.5"] * 6).to_csv(path, index=False)
    assert [r.rating for r in read_catalogue(own_data).recordings[:4]] == [None, None, None, 3.5]


def cleaned(data, *rows):
    Path("w.csv").write_text("\n".join(["filename,weight,start_s,end_s", *rows]))
    return {found.filename: found for found in cleaned_recordings(read_catalogue(data), Path("w.csv"))}


def test_weights_and_class_balance_set_the_draw(data):
    found = cleaned(data, "riser1/clip0.ogg,3", *(f"piper1/clip{n}.ogg,0" for n in range(3)))
    chance = dict(zip(found, balanced_shares(list(found.values()), 0.5), strict=True))
    assert len(chance) == 21
    assert chance["riser1/clip0.ogg"] == pytest.approx(3 * chance["riser1/clip1.ogg"])
    assert chance["piper1/clip3.ogg"] == pytest.approx(2 * chance["riser1/clip1.ogg"])


def test_ranges_are_cut_out_or_reweighted(data):
    rows = ["0,,1", "0,0.5,0:02", "3,3,4", "0,4,", "2,,"]
    found = cleaned(data, *(f"riser1/clip0.ogg,{row}" for row in rows), "riser1/clip1.ogg,0,0,999")
    assert found["riser1/clip0.ogg"].spans == (Span(2 * RATE_HZ, 3 * RATE_HZ, 2), Span(3 * RATE_HZ, 4 * RATE_HZ, 6))
    assert (found["riser1/clip0.ogg"].weight, "riser1/clip1.ogg" in found) == (4, False)


@pytest.mark.parametrize("row", ["x.ogg,1", "{},-1", "{},heavy", "{},0,3,2", "{},0,99,100", "{},0,a,b", "{},1\n{},2"])
def test_a_bad_row_is_named(data, row):
    with pytest.raises(InputError, match=r"w\.csv, line [23]"):
        cleaned(data, row.replace("{}", "riser1/clip0.ogg"))


@pytest.mark.parametrize("names", ["start,end", "onset,offset", "start_s,speech_end", "from,to"])
def test_a_range_under_other_column_names_does_not_drop_the_whole_recording(data, names):
    Path("w.csv").write_text(f"filename,weight,{names}\nriser1/clip0.ogg,0,1,2")
    with pytest.raises(InputError, match="start_s and end_s"):
        cleaned_recordings(read_catalogue(data), Path("w.csv"))


def test_a_species_that_cleaning_empties_is_named(birdclef, data):
    cleaned(data, *(f"piper1/clip{n}.ogg,0" for n in range(4)))
    assert "no recording of piper1" in birdclef("check", "--data", data.root, "--set", "data.weights=w.csv").out


def write_copy(source, target):
    """Quieter, at another rate, and in whatever format the suffix names."""
    target.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(target, 0.4 * soxr.resample(read_audio(source), RATE_HZ, 44_100), 44_100)
    return target


@pytest.fixture
def named_data(own_data):
    rows = [f"{code},Genus {code[:-1]}" for code in own_data.classes]
    (own_data.root / "taxonomy.csv").write_text("\n".join(["primary_label,scientific_name", *rows]))
    return own_data


def extras(data, *changes):
    material = gather_material(load_recipe("quick", ["data.extra=more", *changes]), data)
    return [found for found in material.recordings if found.is_extra]


@pytest.mark.parametrize(
    ("table", "audio", "prefix"), [("train.csv", "train_audio", "{}/"), ("train_metadata.csv", "train_short_audio", "")]
)
def test_another_years_folder_is_mapped_by_code_or_scientific_name(named_data, table, audio, prefix):
    rows = [("riser1", "[]", "Other name"), ("123", "['riser1', 'dodo']", "Genus piper"), ("dodo", "[]", "Raphus c")]
    for (code, *_), source in zip(rows, named_data.test_soundscapes(), strict=False):
        write_copy(source, Path("more", audio, code, "1.wav"))
    metadata = pd.DataFrame(rows, columns=["primary_label", "secondary_labels", "scientific_name"])
    metadata.assign(filename=[prefix.format(row[0]) + "1.wav" for row in rows]).to_csv(Path("more", table), index=False)
    assert [(r.primary, r.secondary) for r in extras(named_data)] == [("riser1", ()), ("piper1", ("riser1",))]


@pytest.mark.parametrize("form", ["csv", "json"])
def test_xeno_cantos_downloads_are_read_with_their_metadata(named_data, form):
    record = {"gen": "Genus", "sp": "piper", "rec": "Someone", "lat": "10.5", "q": "B", "file-name": "old: 1.mp3"}
    record |= (
        {"also": "Genus riser; Raphus c", "lon": "77"} if form == "csv" else {"also": ["Genus riser"], "lng": "77"}
    )
    records = [record | {"id": "7"}, record | {"id": "8", "file-name": "XC8-song.mp3", "q": "no score"}]
    names = (
        ["Genus_piper/old_ 1.mp3", "Genus_piper/XC8-song.mp3"] if form == "csv" else ["audio/P/7.mp3", "audio/P/8.mp3"]
    )
    for name, source in zip(names, named_data.test_soundscapes(), strict=False):
        write_copy(source, Path("more", name))
    if form == "csv":
        pd.DataFrame(records).to_csv("more/metadata.csv", index=False)
    else:
        Path("more/summary.json").write_text('{"recordings": 2}')
        Path("more/page1.json").write_text(json.dumps({"recordings": records}))
    found = [(r.archive_id, r.primary, r.secondary, r.author, r.place, r.rating) for r in extras(named_data)]
    assert found == [(f"XC{n}", "piper1", ("riser1",), "Someone", (10.5, 77), q) for n, q in ((7, 4), (8, None))]


@pytest.mark.parametrize(("rows", "cause"), [(None, "has no train_metadata"), ("dodo,1.ogg", "none of its 1 rec")])
def test_an_extra_folder_that_adds_nothing_is_an_error(data, rows, cause):
    Path("more").mkdir()
    Path("more", "train.csv" if rows else "notes.txt").write_text(f"primary_label,filename\n{rows}")
    with pytest.raises(InputError, match=cause):
        extras(data)


def test_duplicates_are_found_by_id_and_by_sound_and_not_by_name(data):
    recordings = read_catalogue(data).recordings
    copies = [write_copy(recordings[3].path, Path("c.mp3")), shutil.copy(recordings[9].path, Path("d.ogg"))]
    recordings[1], recordings[20] = (replace(recordings[index], archive_id="XC5") for index in (1, 20))
    recordings += [recording(path=path, samples=count_samples(path)) for path in copies]
    assert {i: first for i, first in enumerate(find_duplicates(recordings)) if i != first} == {20: 1, 24: 3, 25: 9}


def test_real_copies_are_found_and_different_real_recordings_are_not(real_data, data):
    folders = [DataFolder(real_data / name, data.competition) for name in ("birdclef-mini", "birdclef-mini-b")]
    recordings = [found for folder in folders for found in read_catalogue(folder).recordings]
    originals = range(0, len(recordings), 9)
    copies = [write_copy(recordings[index].path, Path(f"{index}.mp3")) for index in originals]
    firsts = find_duplicates(recordings + [recording(path=path, samples=count_samples(path)) for path in copies])
    assert firsts.tolist() == [*range(len(recordings)), *originals]


def test_an_extra_copy_is_left_out_and_one_under_another_species_shares_its_fold(own_data):
    rows = ["primary_label,filename,author"]
    for number in range(4):
        for species in ("riser1", "piper1"):
            write_copy(
                own_data.root / f"train_audio/riser1/clip{number}.ogg",
                Path(f"more/train_audio/{species}/{number}.flac"),
            )
            rows.append(f"{species},{species}/{number}.flac,other {3 - number}")
    Path("more/train.csv").write_text("\n".join(rows))
    material = gather_material(load_recipe("quick", ["data.extra=more", "train.folds=4"]), own_data)
    folds = {found.filename: fold for found, fold in zip(material.recordings, material.folds, strict=True)}
    assert Counter(found.primary for found in material.recordings if found.is_extra) == {"piper1": 4}
    assert [folds[f"more/train_audio/piper1/{n}.flac"] for n in range(4)] == [
        folds[f"riser1/clip{n}.ogg"] for n in range(4)
    ]


def test_a_copy_of_a_recording_that_is_never_held_out_is_not_held_out_either():
    recordings = [recording("common" if number else "single", filename=str(number)) for number in range(9)]
    assert (assign_folds(recordings, 2, [0, 0, *range(2, 9)]) == -1).tolist() == [True] * 2 + [False] * 7
