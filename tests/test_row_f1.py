"""The 2021 metric, its thresholds, and the candidates' features."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.data.row_f1 import Thresholder, maximise, read_birds, row_f1, ternary_search
from kit.runtime.birds import fill_birds, name_birds
from kit.runtime.candidates import FEATURES, Census, Occasion, occasion_of


def birds(*cells):
    return pd.DataFrame({"birds": cells})


@pytest.mark.parametrize(
    ("true", "said", "f1"),
    [
        ("nocall", "nocall", 1),
        ("a", "nocall", 0),
        ("a", "a nocall", 2 / 3),
        ("nocall", "a nocall", 2 / 3),
        ("a b c", "c  a d e", 4 / 7),
        ("a", "a a", 1),
    ],
)
def test_worked_rows(true, said, f1):
    assert row_f1(birds(true, "x"), birds(said, "x")) == pytest.approx((f1 + 1) / 2)


def test_nocall_everywhere_scores_its_share_of_the_real_labels(birdclef, real_data):
    labels = pd.read_csv(solution := real_data / "real-metadata" / "2021" / "train_soundscape_labels.csv")
    labels[["row_id"]].assign(birds="nocall")[::-1].to_csv("none.csv", index=False)
    score = birdclef("score", "none.csv", solution, "--competition", "birdclef-2021", "--json").json["score"]
    assert (len(read_birds(solution)), score) == (2400, pytest.approx((labels["birds"] == "nocall").mean()))


@pytest.mark.parametrize(("text", "named"), [("a_5,\nb_5,x", "line 2: names no bird"), ("a_5,x", "lacks 1")])
def test_a_bad_submission_is_named(birdclef, text, named):
    Path("solution.csv").write_text("row_id,birds\na_5,x\nb_5,nocall")
    Path("mine.csv").write_text(f"row_id,birds\n{text}")
    result = birdclef("score", "mine.csv", "solution.csv", "--competition", "birdclef-2021")
    assert (result.code, named in result.err) == (2, True)


def test_nocall_is_injected_beside_weak_birds_and_fills_missing_rows():
    rows = [f"7019_COR_20190904_{end}" for end in (5, 10, 15, 20)]
    named = name_birds(pd.DataFrame([[0.1, 0], [0.15, 0.05], [0.15, 0.15], [0, 0.9]], rows, ["a", "b"]), 0.1, 0.2)
    filled = fill_birds(named, {Path("7019_COR_20190904.ogg"): 5}, [])["birds"]
    assert filled.tolist() == ["nocall", "a nocall", "a b", "b", "nocall"]
    assert filled.index[-1] == "7019_COR_25"


@given(st.integers(0, 99), st.sampled_from([1, 0.001]))
def test_the_tuned_thresholds_score_as_their_birds_do_and_no_worse_than_a_fine_grid(seed, scale):
    rng = np.random.default_rng(seed)
    truth = rng.random((60, 4)) < 0.2
    scores = scale * ((truth + 2 * rng.random(truth.shape)) / 3).astype(np.float32)
    threshold, below = (thresholder := Thresholder(truth, scores)).tune()
    true, said = (
        name_birds(pd.DataFrame(s, [f"f_{n}" for n in range(60)], list("abcd")), *t)
        for s, t in ((truth, (0.5, 0)), (scores, (threshold, below)))
    )
    assert thresholder.f1_w(threshold, below).mean() == pytest.approx(row_f1(true, said))
    assert row_f1(true, said) >= max(thresholder.f1_w(t).mean() for t in scale * np.linspace(0, 1, 300)) - 0.02


def test_the_ternary_search_finds_one_peak_and_the_grid_a_higher_one():
    def two_peaks(t):
        return 2 if 0.9 < t < 0.93 else -abs(t - 0.2345)

    assert (ternary_search(two_peaks), ternary_search(lambda t: 0)) == pytest.approx((0.2345, 0), abs=1e-4)
    assert 0.9 < maximise(two_peaks, np.zeros(0)) < 0.93


@given(st.integers(1, 15), st.integers(1, 9), st.sampled_from(["COR", "elsewhere"]))
def test_the_features_equal_a_plain_reference(windows, classes, site):
    scores = np.random.default_rng(windows).random((windows, classes), np.float32)
    counts, local = [3 + c for c in range(classes)], [c % 3 for c in range(classes)]
    _, features = Census(counts, {"COR": (10, -84)}, {"COR": local}).candidates(scores, Occasion(site, 2019, 9), 5)
    rows = []
    for w, own in enumerate(scores):
        for rank, c in enumerate(np.argsort(-own)[:5]):
            near = [scores[w + step, c] if 0 <= w + step < windows else math.nan for step in range(-6, 7)]
            place, here = ((10, -84), local[c] or math.nan) if site == "COR" else ((math.nan, math.nan), math.nan)
            rows.append([2019, 9, own.sum(), own.mean(), own.max(), *near, rank, *place, c, 5 * w + 5])
            rows[-1] += [counts[c], here, here / counts[c], own[c] - np.nanmean(near[5:8])]
    assert len(FEATURES) == 27
    np.testing.assert_allclose(features, rows, atol=1e-5)


def test_a_name_gives_the_site_and_the_date():
    assert occasion_of("7019_COR_20190904") == Occasion("COR", 2019, 9)
    assert occasion_of("BC2026_Test_0001_S05_20250227_010002") == Occasion("S05", 2025, 2)
    assert math.isnan(occasion_of("soundscape_1446779").year)
