"""TOML as people type it."""

import tomllib
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from kit.data.typed import parse_toml
from kit.plan.plan import read_plan
from kit.runtime.errors import InputError
from kit.train.recipe import load_recipe

CLEAN = """extend = "base/paper.toml"
model.pretrained = false
geography.max_km = "none"
data.extra = ["more/new", "more/x"]
train.lr = 0.002  # "None, True" or 0,5
"""
VARIANTS = {
    "a BOM and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "backslashes": CLEAN.replace("/", "\\"),
    "escaped backslashes": CLEAN.replace("/", "\\\\"),
    "backslashes in single quotes": CLEAN.replace("/", "\\").replace('"', "'"),
    "a last backslash": CLEAN.replace('/x"', '/x\\"'),
    "Python's words": CLEAN.replace("false", "False").replace('"none"', "None"),
    "last backslashes in a list": CLEAN.replace('/x"', '/x\\"').replace('/new"', '/new\\"'),
    "spaces from a web page": CLEAN.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"),
    "a decimal comma": CLEAN.replace("0.002", "0,002"),
}


def recipe_of(text):
    Path("base").mkdir(exist_ok=True)
    Path("base/paper.toml").write_text('extend = "paper-2024"')
    Path("recipe.toml").write_bytes(text.encode())
    return load_recipe("recipe.toml")


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_a_recipe_reads_like_the_clean_file(text):
    assert recipe_of(text) == recipe_of(CLEAN)


def test_so_do_settings_on_the_command_line_and_a_plan():
    settings = [
        "model.pretrained=False",
        "geography.max_km=None",
        r'data.extra=["more\new", "more\x"]',
        "train.lr=0,002",
    ]
    assert load_recipe("paper-2024", settings) == recipe_of(CLEAN)
    Path("plan.toml").write_text('threshold = None\n[[members]]\nrun = "runs\\best"\nweight = 0,5')
    plan = read_plan(Path("plan.toml"))
    assert (plan.threshold, plan.members[0].run, plan.members[0].weight) == (None, Path("runs/best"), 0.5)


@pytest.mark.parametrize("line", ["train.epochs = 1,000", "train.init = runs/a", "train.loss = “ce”", "train.lr = 1"])
def test_a_slip_is_quoted_with_its_line(line):
    with pytest.raises(InputError, match=f"recipe.toml, line 6: '{line}'"):
        recipe_of(CLEAN + line)


def test_a_windows_path_is_taken_whole_and_long_strings_are_left_alone():
    assert parse_toml(r'a = ["\\nas\birds", "D:\users\u1234"]') == {"a": ["//nas/birds", "D:/users/u1234"]}
    assert parse_toml(text := "[none]\na = '''\nNone\n'''\n" + 'b = """\nTrue"""') == tomllib.loads(text)


words = st.lists(st.sampled_from(["None", "True", "= 1,5", "#", '"', "'", "\\", " ", "é", "n"])).map("".join)


@given(st.dictionaries(words, words | st.booleans() | st.lists(words | st.integers(0, 9999), max_size=3)))
def test_what_the_kit_writes_is_read_as_written(values):
    assert parse_toml(text := tomli_w.dumps(values)) == tomllib.loads(text)
