"""The guard with stand-in members, on a clock that only their work moves."""

import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile

from kit.data.metrics import macro_auc
from kit.runtime.audio import RATE_HZ
from kit.runtime.blend import blend
from kit.runtime.crew import Crew
from kit.runtime.ensemble import FileScores, Member
from kit.runtime.guard import Guard
from kit.runtime.lengths import Lengths
from kit.runtime.mel import MelSpec
from kit.runtime.rows import fill_rows

FILES = 40
MEL = MelSpec(n_mels=2, n_fft=4000, hop=4000)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """One window each. Only the fourth is not silent."""
    paths = [tmp_path_factory.getbasetemp() / f"guarded-{number}.wav" for number in range(FILES)]
    for number, path in enumerate(paths):
        soundfile.write(path, np.random.default_rng(0).random(RATE_HZ) * (number == 3), RATE_HZ)
    return paths


@pytest.fixture
def guarded(paths, monkeypatch):
    """Which members each file got, when a member takes its cost times the slowdown of the moment."""
    clock = SimpleNamespace(now=0.0)
    for module in ("crew", "ensemble", "guard"):
        monkeypatch.setattr(f"kit.runtime.{module}.time", SimpleNamespace(monotonic=lambda: clock.now))

    def score(costs, budget_s, slowdown=lambda now: 1):
        def member(cost):
            def encode(tiles_wmf):
                clock.now += cost * slowdown(clock.now)
                return tiles_wmf[:, :, 0]

            return Member(MEL, encode, np.asarray)

        with Crew(1, deadline=budget_s) as crew:
            files = Guard(crew, [member(cost) for cost in costs], Lengths(crew, paths, 1, wait_s=30)).score()
        assert clock.now <= budget_s + max(costs) * slowdown(budget_s)  # a step that has begun cannot be stopped
        return [sum(number in file.scores for file in files) for number in range(len(costs))], files

    return score


def test_an_ensemble_that_just_fits_loses_nothing(guarded):
    assert guarded([1, 1, 1], 3 * FILES + 6)[0] == [FILES] * 3


def test_with_60_percent_of_the_time_the_best_member_hears_every_file_and_the_worst_goes_first(guarded):
    (best, second, worst), _ = guarded([1, 1, 1], 0.6 * 3 * FILES)
    assert best == FILES > second > 0.6 * FILES > 4 > worst


def test_a_machine_three_times_slower_than_planned_still_covers_every_file(guarded):
    (best, _, worst), _ = guarded([1, 1, 1], 3 * FILES / 0.8, lambda now: 3)
    assert (best, worst < 4) == (FILES, True)


def test_so_does_one_that_slows_down_halfway(guarded):
    (best, _, worst), _ = guarded([1, 1, 1], 3 * FILES / 0.75, lambda now: 1 if now < 1.5 * FILES else 3)
    assert best == FILES > worst >= FILES / 2


def test_what_a_passing_slowdown_cost_is_made_up_in_a_second_pass(guarded):
    assert guarded([1, 1, 1], 3 * FILES + 30, lambda now: 6 if 6 < now < 30 else 1)[0] == [FILES] * 3


def test_a_cheap_member_stands_in_when_the_best_cannot_cover_the_files(guarded):
    (best, _), files = guarded([4, 1], 2 * FILES)
    assert best < FILES / 2
    assert all(file.scores for file in files)


def test_when_no_member_can_cover_the_files_the_best_hears_as_many_as_it_can(guarded):
    (best, second), _ = guarded([1.1, 1], FILES / 2)
    assert second in (1, 2)  # the files begun before anything was measured, which depends on the threads' start
    assert best >= (FILES / 2 - second) // 1.1 - 2  # two more are under way at the deadline


@pytest.mark.parametrize(("fault", "cause"), [(threading.Event().wait, "no progress"), (lambda: 1 / 0, "ZeroDivision")])
def test_a_file_that_hangs_or_raises_costs_only_itself(paths, fault, cause):
    member = Member(MEL, lambda tiles_wmf: fault() if tiles_wmf.any() else tiles_wmf[:, :, 0], np.asarray)
    with Crew(1, patience_s=2) as crew:
        files = Guard(crew, [member], Lengths(crew, paths, 1, wait_s=30)).score()
    assert [file.path for file in files if not file.scores] == [paths[3]]
    assert cause in files[3].error


def test_a_member_that_gives_no_numbers_costs_only_its_own_scores(paths):
    members = [
        Member(MEL, lambda tiles_wmf, value=value: value * tiles_wmf[:, :, 0], np.asarray) for value in (np.nan, 1)
    ]
    with Crew(1) as crew:
        files = Guard(crew, members, Lengths(crew, paths, 1, wait_s=30)).score()
    assert [list(file.scores) for file in files] == [[1]] * FILES


def simulated(strengths, offsets):
    """Labels (files, 12, 30), and each member's probabilities, each on a scale of its own."""
    rng = np.random.default_rng(0)
    truth = rng.random((60, 12, 30)) < 0.08
    logits = [s * truth + rng.normal(size=truth.shape) + offset for s, offset in zip(strengths, offsets, strict=True)]
    return truth, [(1 / (1 + np.exp(-each))).astype(np.float32) for each in logits]


def auc(truth, scores):
    return macro_auc(*(pd.DataFrame(np.reshape(each, (-1, 30))) for each in (truth, scores)))


def blended(scores, teams):
    files = [FileScores(Path(str(i)), {n: scores[n][i] for n in team}) for i, team in enumerate(teams)]
    return blend(files, [Member(MEL, None, None)] * len(scores))


def test_files_with_fewer_members_stay_on_the_same_scale():
    truth, scores = simulated([1.5, 1.3, 1.1], [-3, 0, 1])
    teams = [(0, 1, 2)] * 2 + [(0,)] * 28 + [(0, 1)] * 30
    plain_means = [np.mean([scores[n][i] for n in team], 0) for i, team in enumerate(teams)]
    assert auc(truth, blended(scores, teams)) > auc(truth, scores[0]) + 0.01 > auc(truth, plain_means) + 0.05


def test_so_do_files_that_only_a_stand_in_heard():
    truth, scores = simulated([1.5, 1.5], [-3, 1])
    assert auc(truth, blended(scores, [(0, 1)] * 4 + [(0,)] * 36 + [(1,)] * 20)) > auc(truth, scores[0]) - 0.015


def test_one_file_short_of_a_member_leaves_the_others_ranking_alone():
    _, scores = simulated([1.5, 1.3], [-3, 0])
    whole, cut = (blended(scores, [(0, 1)] * 59 + [last])[:-12] for last in ((0, 1), (0,)))
    assert pd.DataFrame(whole).corrwith(pd.DataFrame(cut), method="spearman").min() > 0.99999


def test_the_fill_harms_the_ranking_less_than_zero_or_the_median():
    truth, (scores,) = simulated([2.0], [-3])
    table, rows = pd.DataFrame(scores[:40].reshape(-1, 30)), range(60 * 12)
    others = [auc(truth, table.reindex(rows).fillna(fill)) for fill in (0, table.median())]
    assert auc(truth, fill_rows(table, rows)) > max(others) + 0.01
