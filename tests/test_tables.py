"""Tables as spreadsheets save them and people type them."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from kit.data.catalogue import read_catalogue
from kit.data.cells import as_seconds
from kit.data.tables import read_numbers, read_table
from kit.probe.groups import read_groups
from kit.runtime.errors import InputError

CLEAN = "primary_label,secondary_labels,latitude,longitude,rating,filename\n"
CLEAN += "riser1,\"['piper1', 'faller1']\",-3.125,76.5,None,riser1/clip0.ogg\npiper1,[],1.5,2,4.5,piper1/clip1.ogg\n"
SEMICOLONS = "primary_label;secondary_labels;latitude;longitude;rating;filename\n"
SEMICOLONS += "riser1;piper1, faller1;-3,125;76,5;;riser1/clip0.ogg\npiper1;;1,5;2;4,5;piper1/clip1.ogg\n"
VARIANTS = {
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "a BOM and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a title": "My recordings, 2026\n\n" + CLEAN,
    "names as words": CLEAN.replace("primary_label", "Primary Label ").replace("latitude", "LATITUDE"),
    "empty rows": CLEAN.replace("\npiper1", "\n\n  \n,,,,,\npiper1") + "\n\n",
    "spaces after commas": CLEAN.replace(",", ", "),
    "a trailing separator": CLEAN.replace("\n", ",\n"),
    "backslashes": CLEAN.replace("/", "\\"),
    "whole paths": CLEAN.replace(",riser1/", ",train_audio/riser1/").replace(",piper1/", r",C:\train_audio\piper1/"),
    "a typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "labels joined by semicolons": CLEAN.replace("['piper1', 'faller1']", "piper1;faller1").replace("[]", "None"),
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_metadata_reads_like_the_clean_file(data, text):
    def read(text):
        Path("table.csv").write_bytes(text.encode())
        layout = data.competition.layout.model_copy(update={"metadata": str(Path("table.csv").absolute())})
        return read_catalogue(replace(data, competition=data.competition.model_copy(update={"layout": layout})))

    assert (clean := read(CLEAN)).recordings[0].place == (-3.125, 76.5)
    assert read(text) == clean


def test_a_cell_that_is_no_number_is_named(own_data):
    (own_data.root / "train_metadata.csv").write_text("Title\n" + CLEAN.replace("-3.125", "3.125 S"))
    assert "line 3: latitude is '3.125 S'" in read_catalogue(own_data).notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "row_id,A,a\nx_5,0.125,1\nx_10,0.5,0\n",
        "Scores\nRow ID;a;A;Usage\nx_5;1;0,125;Public\n\nx_10;0;5e-1;Private\n",
        "a,row_id,A,\n1, x_5 ,0.125,\n0,x_10,0.5,\n,,,\n",
    ],
)
def test_numbers_read_alike_and_classes_keep_their_case(text):
    Path("table.csv").write_text(text)
    expected = pd.DataFrame({"A": [0.125, 0.5], "a": [1.0, 0]}, pd.Index(["x_5", "x_10"], name="row_id"))
    pd.testing.assert_frame_equal(
        read_numbers(Path("table.csv"), "row_id", ignored=["Usage"]), expected, check_like=True
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no column named row_id"),
        ("row_id,a\né,1".encode("cp1252"), "Save it as CSV in UTF-8"),
        (b"row_id,a\nx_5,0,5\nx_10,0,25\n", "Expected 2 fields in line 2"),
        (b"row_id,a,a\nx_5,0,5\n", "a is there twice"),
    ],
)
@pytest.mark.parametrize("read", [lambda path: read_table(path, ["row_id"]), lambda path: read_numbers(path, "row_id")])
def test_what_cannot_be_read_is_named(content, cause, read):
    Path("table.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(Path("table.csv"))


def test_groups_take_any_heading_but_one_spelling():
    Path("groups.csv").write_text("Species;Group\na;Rare\nb;Rare\n")
    assert read_groups(Path("groups.csv"), ["a", "b"]) == {"Rare": ["a", "b"]}
    Path("groups.csv").write_text("species,group\na,Rare\nb,rare\n")
    with pytest.raises(InputError, match="line 3: 'rare' looks like"):
        read_groups(Path("groups.csv"), ["a", "b"])


def test_a_comma_that_could_mark_thousands_is_refused():
    assert [as_seconds(cell, "") for cell in ("12,5", "0,125", "1:15,500")] == [12.5, 0.125, 75.5]
    with pytest.raises(InputError, match=r"Write 1\.250 or 1250"):
        as_seconds("1,250", "")
