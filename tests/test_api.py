import re
from pathlib import Path

import pandas as pd
import pytest

from kit import api


def test_the_manuals_example(own_data, recipe_path, known_costs, birdclef):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    code = code.replace('"quick"', repr(str(recipe_path))).replace('"train.seed": 1', '"train.epochs": 2')
    exec(code, names := {})
    birdclef("predict", "build", "data/test_soundscapes", "--out", "out.csv")
    expected = birdclef("score", "out.csv", "data/solution.csv", "--json").json["score"]
    for scores in (names["scores"], names["scores"].reset_index(), "out.csv"):
        assert api.score(scores, own_data.root / "solution.csv") == expected


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table.iloc[:, 1:], "riser1 is missing"),
        (lambda table: table.assign(riser1=float("inf")), "no score"),
        (lambda table: table.assign(riser1="high"), "no score"),
        (lambda table: table.convert_dtypes().shift(), "no score"),
        (lambda table: pd.concat([table, table], axis="columns"), "twice"),
        (lambda table: table.iloc[1:], "lacks 1 of the solution's rows"),
        (lambda table: table.iloc[[0, *range(len(table))]], "twice"),
    ],
)
def test_a_table_is_refused_as_its_csv_would_be(data, spoil, cause):
    table = pd.read_csv(solution := data.root / "solution.csv", index_col=0)
    assert api.score(table[::-1], solution) == 1
    with pytest.raises(api.InputError, match=cause):
        api.score(spoil(table), solution)


def test_bad_input_raises(build, own_data):
    own_data.test_soundscapes()[0].write_text("broken")
    with pytest.raises(api.InputError, match=r"soundscape_100\.ogg"):
        api.predict(build.folder, own_data.test_soundscapes())
    assert len(api.predict(build.folder, "data/test_soundscapes", skip_unreadable=True)) == 18
    with pytest.raises(api.InputError, match=r"train\.epoch is not a setting"):
        api.train("quick", data="data", out="run", settings={"train.epoch": 1})
