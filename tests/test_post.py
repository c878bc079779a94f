"""Blends, post-processing and the shifted pass, against plain references."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import rankdata

from kit.plan.post import count_sites
from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES, count_windows
from kit.runtime.blend import blend
from kit.runtime.ensemble import FileScores, Member, score_files
from kit.runtime.mel import MelSpec
from kit.runtime.post import PostProcessing
from kit.runtime.priors import site_and_hour
from kit.runtime.tiles import read_pieces, read_tiles

MEL = MelSpec(n_mels=4, hop=1000)
SCORES = (np.random.default_rng(0).integers(1, 20, (3, 12, 2)) / 20).astype(np.float32)  # with ties


def member(**options):
    return Member(MEL, None, None, **options)


def files_of(teams, scores=SCORES):
    size = scores.shape[1] // len(teams)
    return [FileScores(Path("f"), {n: scores[n, size * f :][:size] for n in team}) for f, team in enumerate(teams)]


@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("probability", lambda a, b: (a + 3 * b) / 4),
        ("logit", lambda a, b: expit((logit(a) + 3 * logit(b)) / 4)),
        ("rank", lambda a, b: ((rankdata(a, axis=0) + 3 * rankdata(b, axis=0)) / 4 - 0.5) / 12),
        ("minimum", np.minimum),
    ],
)
def test_a_blend_is_over_all_files_and_takes_a_runs_folds_as_one(kind, reference):
    members = [member(weight=0.5, run="a"), member(weight=3, run="b"), member(weight=0.5, run="a")]
    expected = reference((SCORES[0] + SCORES[2]) / 2, SCORES[1])
    np.testing.assert_allclose(blend(files_of([(0, 1, 2)] * 3), members, kind), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["probability", "logit", "rank", "minimum"])
def test_every_blend_survives_certainty_and_a_guard_that_dropped_members(kind):
    scores = np.where(SCORES > 0.8, 1, np.where(SCORES < 0.2, 0, SCORES))
    blended = blend(files_of([(0, 1, 2), (0, 1), (0,), (1,)], scores), [member()] * 3, kind)
    assert blended.shape == (12, 2) and ((blended >= 0) & (blended <= 1)).all()


def test_a_class_comes_only_from_the_members_that_know_it():
    members = [member(unknown=frozenset([1])), member()]
    whole = blend(files_of([(0, 1)] * 2), members)
    np.testing.assert_allclose(whole, np.stack([SCORES[:2, :, 0].mean(0), SCORES[1, :, 1]], axis=1), atol=1e-6)
    cut = blend(files_of([(0, 1), (0,)]), members)
    np.testing.assert_allclose(cut[:, 1], [*SCORES[1, :6, 1], *[SCORES[1, :6, 1].mean()] * 6], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"smoothing": [1, 0, 0]}, [0.1, 0.1, 0.4, 0.05]),
        ({"smoothing": [1] * 5}, [0.32, 0.48, 0.64, 0.05]),
        ({"smoothing": 0.25}, [0.175, 0.45, 0.775, 0.05]),
        ({"boost": 0.5}, [0.1 * 0.9**0.5, 0.4 * 0.9**0.5, 0.9**1.5, 0.05**1.5]),
        ({"boost": 1, "boost_top": 2}, [0.065, 0.26, 0.585, 0.0025]),
        ({"file_mean": 0.3}, [0.21, 0.42, 0.77, 0.05]),
        ({"halve_below": 0.1}, [0.1, 0.4, 0.9, 0.025]),
    ],
)
def test_each_step_stays_within_its_file(settings, expected):
    scores = np.array([[0.1], [0.4], [0.9], [0.05]], np.float32)
    np.testing.assert_allclose(PostProcessing(**settings).apply(scores, "ab", [3, 1], "x")[:, 0], expected, atol=1e-6)


def test_a_taxons_kernel_replaces_the_common_one():
    post = PostProcessing(smoothing=[0, 0, 1], taxon_smoothing={"Insecta": 0}, taxa={"Insecta": ["cicada"]})
    smoothed = post.apply(SCORES[0], "a", [12], ["bird", "cicada"])
    np.testing.assert_allclose(smoothed.T, [[*SCORES[0, 1:, 0], SCORES[0, -1, 0]], SCORES[0, :, 1]])


def test_names_give_their_site_and_hour():
    names = ["BC2026_Test_0001_S05_20250227_010002", "H02_20230420_074000", "7019_COR_20190904", "soundscape_1446779"]
    assert list(map(site_and_hour, names)) == [("S05", "01"), ("H02", "07"), ("COR", ""), ("", "")]


def test_a_prior_moves_towards_the_hours_rate_then_the_sites_then_both():
    stems = ["A_20240101_060000", "A_20240102_061500", "A_20240101_220000", "B_20240101_060000"]
    counts = count_sites(stems, np.array([4, 4, 8, 8]), pd.DataFrame({"x": [3, 3, 0, 2], "never": 0}))
    rate = overall = 8 / 24
    for rows, own_rate, doubt in ((16, 8 / 16, 8), (16, 6 / 16, 8), (8, 6 / 8, 4)):
        rate += rows / (rows + doubt) * (own_rate - rate)
    post = PostProcessing(prior=0.4, site_counts=counts)
    moved = post.apply(np.full((2, 2), 0.5, np.float32), ["A_20250505_060100", "elsewhere"], [1, 1], ["x", "never"])
    np.testing.assert_allclose(moved, [[expit(0.4 * (logit(rate) - logit(overall))), 0.5], [0.5, 0.5]], atol=1e-6)


def write_noise(name, samples, skip=0):
    soundfile.write(name, np.random.default_rng(0).uniform(-1, 1, samples)[skip:], RATE_HZ, "FLOAT")
    return Path(name)


def test_shifted_tiles_are_those_of_the_audio_less_its_first_half_window():
    whole, later = write_noise("a.wav", 30 * WINDOW_SAMPLES), write_noise("b.wav", 30 * WINDOW_SAMPLES, 80_000)
    passes = [piece.passes(MEL, [False, True]) for piece in read_pieces(whole)]
    np.testing.assert_array_equal(np.concatenate([each[False] for each in passes]), read_tiles(whole, MEL))
    shifted = np.concatenate([each[True] for each in passes])
    np.testing.assert_allclose(shifted[1:29], read_tiles(later, MEL)[1:29], rtol=1e-4)


@given(st.integers(1, 3 * WINDOW_SAMPLES), st.sampled_from([0, 2.5]))
def test_a_shifted_pass_has_the_rows_of_a_file_of_any_length(tmp_path_factory, samples, margin_s):
    path = write_noise(tmp_path_factory.getbasetemp() / "any-length.wav", samples)
    numbered = Member(
        MelSpec(n_mels=4, hop=1000, margin_s=margin_s),
        lambda tiles: tiles[:, 0, :1],
        lambda features: np.arange(len(features), dtype=np.float32)[:, None],
        shifted=True,
    )
    (file,) = score_files([path], [numbered])
    assert file.scores[0][:, 0].tolist() == [0, 0.5, 1.5][: count_windows(samples)]
