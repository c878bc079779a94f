from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kit.data.catalogue import read_catalogue
from kit.data.folder import DataFolder
from kit.data.folds import NEVER_HELD_OUT, assign_folds
from kit.data.recording import Recording
from kit.runtime.errors import InputError


def recording(number, species, author=""):
    return Recording(f"{species}/{number}.ogg", Path(), species, (), author, 1)


def test_check_reports_a_clean_folder(birdclef, data):
    result = birdclef("check", "--data", data.root, "--json")
    assert result.code == 0
    assert (result.json["classes"], result.json["recordings"], result.json["problems"]) == (6, 24, [])
    assert result.json["per_class"] == dict.fromkeys(data.classes, 4)


def test_check_names_every_bad_row(birdclef, own_data):
    (own_data.root / "train_audio/riser1/clip0.ogg").unlink()
    (own_data.root / "train_audio/riser1/clip1.ogg").write_bytes(b"")
    with (own_data.root / "train_metadata.csv").open("a") as file:
        file.write("dodo,[],x,dodo/1.ogg\n\npiper1,[],x,piper1/clip0.ogg\n")
    result = birdclef("check", "--data", own_data.root, "--json")
    assert result.code == 1
    assert result.json["usable_recordings"] == 22
    expected = ["clip0.ogg", "clip1.ogg", "line 26: 'dodo'", "line 28: piper1/clip0.ogg"]
    assert all(part in problem for part, problem in zip(expected, result.json["problems"], strict=True))


def test_check_names_broken_soundscapes_and_labels_without_audio(birdclef, own_data):
    (own_data.root / "unlabeled_soundscapes/soundscape_300.ogg").write_bytes(b"")
    with (own_data.root / "train_soundscape_labels.csv").open("a") as file:
        file.write("soundscape_200_600,riser1\n")
    labels, audio = birdclef("check", "--data", own_data.root, "--json").json["problems"]
    assert "soundscape_200_600" in labels
    assert "soundscape_300.ogg" in audio


def test_class_ids_stay_text_and_a_spreadsheets_file_reads_clean(own_data):
    (own_data.root / "sample_submission.csv").write_text("row_id,0123,nan,47158son01\n")
    rows = ["primary_label, secondary_labels ,filename,", "0123,\"['nan', '0123', 'gone']\",riser1/clip0.ogg,", ",,,"]
    (own_data.root / "train_metadata.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    catalogue = read_catalogue(own_data)
    assert own_data.classes == ["0123", "nan", "47158son01"]
    assert [(found.primary, found.secondary) for found in catalogue.recordings] == [("0123", ("nan",))]
    assert (catalogue.problems, catalogue.unknown_secondary) == ([], {"gone"})


@pytest.mark.parametrize("content", [b"", b"primary_label|filename\n", b"\xff\xfe\x00p", b"a,b\n1,2,3\n"])
def test_bad_metadata_gets_one_error_that_names_it(birdclef, own_data, content):
    (own_data.root / "train_metadata.csv").write_bytes(content)
    result = birdclef("check", "--data", own_data.root)
    assert result.code == 2
    assert result.err.count("\n") == 1
    assert "train_metadata.csv" in result.err


def test_real_folder(real_data, data):
    folder = DataFolder(real_data / "birdclef-mini", data.competition)
    catalogue = read_catalogue(folder)
    assert (len(folder.classes), len(catalogue.recordings), catalogue.problems) == (42, 312, [])
    assert sum(bool(found.secondary) for found in catalogue.recordings) == 103
    assert folder.labelled_soundscapes.truth.shape == (72, 42)


def test_folds_keep_authors_apart_and_species_even():
    rng = np.random.default_rng(0)
    authors = [f"author {rng.integers(60)}" if number % 3 else "" for number in range(600)]
    recordings = [recording(number, f"s{number % 4}", author) for number, author in enumerate(authors)]
    table = pd.DataFrame({"fold": assign_folds(recordings, 5), "author": authors, "species": np.arange(600) % 4})
    folds_per_author = table.groupby("author")["fold"].nunique()
    assert folds_per_author[""] == 5
    assert (folds_per_author.drop("") == 1).all()
    assert pd.crosstab(table["fold"], table["species"]).stack().between(25, 35).all()


def test_no_fold_holds_out_a_whole_species():
    recordings = [recording(number, "common") for number in range(10)]
    recordings += [recording(0, "single"), recording(0, "one-author", "Ann"), recording(1, "one-author", "ann")]
    folds = assign_folds(recordings, 2)
    assert Counter(folds[:10]) == {0: 5, 1: 5}
    assert list(folds[10:]) == [NEVER_HELD_OUT] * 3


def test_too_many_folds_are_refused():
    with pytest.raises(InputError, match=r"train\.folds"):
        assign_folds([recording(number, "a") for number in range(3)], 5)
