"""Signs, designs, and the way from scores back to groups."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from bench.probes import SIZES, simulate
from kit.probe.results import SILENT, UNMEASURED, solve_groups
from kit.probe.solving import Reading, rounding_errors, suspects
from kit.probe.weighing import choose_signs, variances
from kit.runtime.errors import InputError
from kit.runtime.rows import write_table
from kit.runtime.signs import apply_signs
from kit.ship.local_board import truncate

NAMED = dict(zip("abcde", SIZES, strict=True))
TINY = [0, 1e-45, 3e-45, 1e-30, 1.0000001e-30, 1e-9, 2e-9, 0.5, 0.99999994, 1]


def readings_of(aucs, signs, decimals):
    contributions = (np.array(aucs) - 0.5) * SIZES / sum(SIZES)
    return [Reading(row, float(truncate(0.5 + row @ contributions, decimals)), 10.0**-decimals) for row in signs]


@given(st.lists(st.sampled_from(TINY), min_size=12, max_size=12))
def test_tied_and_tiny_scores_are_reversed_exactly_and_survive_the_csv(tmp_path_factory, scores):
    table = pd.DataFrame(dict.fromkeys("xyz", scores), dtype=np.float32).rename_axis("row_id")
    write_table(apply_signs(table, {"z": -1, "y": 0, "x": 1}), path := tmp_path_factory.getbasetemp() / "signed.csv")
    signed, truth = pd.read_csv(path, index_col=0), np.arange(12) % 3 == 0
    auc = roc_auc_score(truth, table["x"])
    assert [roc_auc_score(truth, signed[name]) for name in "xyz"] == pytest.approx([auc, 0.5, 1 - auc], abs=1e-12)
    assert signed.stack().between(0, 1).all() and signed["z"].nunique() == len(set(scores))


@pytest.mark.parametrize(
    ("aucs", "whole"), [([0.543, 0.667, 0.652, 0.672, 0.569], 0.620), ([0.536, 0.610, 0.585, 0.603, 0.569], 0.582)]
)
def test_masks_give_back_the_papers_table(aucs, whole):
    masks = choose_signs(SIZES, 5, "masks")
    assert masks == np.eye(5).tolist()
    groups = solve_groups(readings_of(aucs, masks, 6), NAMED, absent=0)
    assert [round(group.auc.value, 3) for group in groups] == aucs
    assert 0.5 + sum(group.contribution.value for group in groups) == pytest.approx(whole, abs=0.001)


def test_signs_have_at_most_a_third_of_the_papers_error_as_foretold_and_the_bounds_hold():
    result = simulate(60, submissions=5, decimals=2, absent=0)
    assert (result["signed"] < result["paper"] / 3, result["within bounds"], result["covered"]) == (True, 1, 1)
    foretold = np.sqrt(np.mean(rounding_errors(choose_signs(SIZES, 5, "signed"), SIZES, 0.01) ** 2))
    assert result["signed"] == pytest.approx(foretold, rel=0.15)


@pytest.mark.parametrize("absent", [0.2, 0.4])
def test_intervals_cover_the_unknown_share_of_scored_classes(absent):
    result = simulate(60, submissions=5, decimals=3, absent=absent)
    assert (result["covered"] >= 0.95, result["within bounds"], result["width"] < 0.15) == (True, 1, True)


@pytest.mark.parametrize("order", [4, 8, 12, 20])
def test_a_hadamard_matrix_is_found_where_one_fits(order):
    signs = np.array(choose_signs([9] * order, order, "signed"))
    np.testing.assert_array_equal(signs.T @ signs, order * np.eye(order))


@pytest.mark.parametrize(
    ("sizes", "counts"), [([3, 9], range(2, 5)), ([5, 5, 2], range(3, 14)), ([4] * 9, [9, 10, 14])]
)
def test_each_spare_submission_is_new_and_buys_precision(sizes, counts):
    totals = []
    for count in counts:
        signs = np.array(choose_signs(sizes, count, "signed"))
        assert signs[0].min() == 1 and len(np.unique([*signs, *-signs], axis=0)) == 2 * count
        totals.append(variances(signs) @ np.array(sizes) ** -2.0)
    assert (np.diff(totals) < 0).all()


@pytest.mark.parametrize(
    ("count", "method", "named"), [(1, "signed", "at least 2"), (5, "signed", "to 4"), (4, "masks", "to 3")]
)
def test_too_few_or_useless_submissions_are_refused(count, method, named):
    with pytest.raises(InputError, match=named):
        choose_signs([3, 3], count, method)


def test_part_way_the_bounds_still_hold_and_only_tighten():
    aucs, widths = [0.5, 0.9, 0.7, 0.6, 0.8], []
    readings = readings_of(aucs, choose_signs(SIZES, 7, "signed"), 3)
    for count in range(8):
        groups = solve_groups(readings[:count], NAMED, absent=0)
        assert all(group.auc.low <= auc <= group.auc.high for group, auc in zip(groups, aucs, strict=True))
        assert count > 2 or {group.note for group in groups} == {UNMEASURED}
        widths.append(sum(group.contribution.high - group.contribution.low for group in groups))
    assert (np.diff(widths) < 1e-6).all()
    assert [group.note for group in groups] == [SILENT, None, None, None, None]


def test_a_score_that_contradicts_the_others_is_found():
    readings = readings_of([0.6, 0.9, 0.7, 0.6, 0.8], choose_signs(SIZES, 10, "signed"), 3)
    readings[3] = Reading(readings[3].signs, readings[3].shown - 0.02, 0.001)
    assert (solve_groups(readings, NAMED, absent=0), suspects(readings, 5)) == (None, [3])
