from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from kit.data.metrics import macro_auc

SOLUTION = "row_id,a,b,absent\nx_5,1,0,0\nx_10,0,1,0\nx_15,0,1,0\n"


@given(st.integers(0, 10_000), st.integers(2, 200), st.sampled_from([0, 1, 9]))
def test_equals_scikit_learn_over_the_classes_with_a_positive(seed, rows, decimals):
    rng = np.random.default_rng(seed)
    truth = pd.DataFrame(rng.random((rows, 8)) < rng.choice([0, 0.02, 0.4], 8)).astype(int)
    truth.iloc[0], truth.iloc[1, 0] = 0, 1
    scores = pd.DataFrame(rng.random((rows, 8)).round(decimals))
    present = truth.columns[truth.any()]
    expected = np.mean([roc_auc_score(truth[name], scores[name]) for name in present])
    assert macro_auc(truth, scores.iloc[::-1, ::-1]) == pytest.approx(expected, abs=1e-12)


def score(birdclef, predictions, solution=SOLUTION):
    Path("mine.csv").write_text(predictions)
    Path("solution.csv").write_text(solution)
    return birdclef("score", "mine.csv", "solution.csv", "--json")


def test_rows_and_columns_are_matched_by_name(birdclef):
    result = score(birdclef, "row_id,absent,b,a\nx_15,0,0.2,0.1\nx_5,0,0.2,0.9\nx_10,0,0.8,0.3\n")
    assert (result.code, result.json["score"]) == (0, (1 + 0.75) / 2)


def test_scores_that_differ_in_the_last_digit_are_no_tie(birdclef):
    close = "row_id,a\nx_5,0.30000000000000004\nx_10,0.3\n"
    assert score(birdclef, close, "row_id,a\nx_5,1\nx_10,0\n").json["score"] == 1


@pytest.mark.parametrize(
    ("predictions", "named"),
    [
        (SOLUTION.replace("x_15,0,1,0\n", ""), "x_15"),
        (SOLUTION + "y_5,0,0,0\n", "y_5"),
        (SOLUTION + "x_5,0,0,0\n", "line 5"),
        (SOLUTION.replace("x_10,0", "x_10,"), "line 3"),
        (SOLUTION.replace("x_10,0", "x_10,inf"), "line 3"),
        (SOLUTION.replace(",b,", ",c,"), "named b"),
    ],
)
def test_what_kaggle_refuses_is_refused(birdclef, predictions, named):
    result = score(birdclef, predictions)
    assert result.code == 2
    assert "mine.csv" in result.err
    assert named in result.err


def test_swapped_arguments_are_noticed(birdclef):
    assert "only 0 and 1" in score(birdclef, SOLUTION, SOLUTION.replace(",1,", ",0.7,")).err
