"""The planner's choices and intervals, on scores that are drawn and not computed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from bench.planner import play
from bench.worlds import WINDOWS, World
from kit.data.metrics import macro_auc
from kit.plan.belief import PublicScore
from kit.plan.cost import ModelCost, Pricing
from kit.plan.design import Design, Seat
from kit.plan.resampling import UNLABELLED, Judge
from kit.plan.trial import Trial
from kit.runtime.errors import KitError


def equals(seed=0, runs=3):
    return World(seed, settings=1, seeds=runs, classes=30, seed_spread=0)


def choose(search, **changes):
    search = replace(search, **changes)
    return search.choose(search.trial and search.trial.whole)


def priced(*seconds):
    costs = [ModelCost(load_s=each, decoding_s=0, spectrogram_s=0, network_s=0) for each in seconds]
    return Pricing(costs, [0] * len(costs), windows=1)


def with_noise(evidence, number, size):
    """The run's logits, drowned in so much noise."""
    logits = logit(evidence.scores[number])
    noisy = (logits + 3 + size * np.random.default_rng(number).standard_normal(logits.shape)) / np.hypot(1, size) - 3
    return replace(evidence, scores=evidence.scores | {number: expit(noisy).astype(np.float32)})


@given(st.integers(0, 999), st.sampled_from([2, 5, 1000]), st.integers(2, 70))
def test_a_sample_and_its_resamples_score_as_their_files_rows_do(seed, levels, files):
    rng = np.random.default_rng(seed)
    truth, scores = rng.random((140, 4)) < [0, 0.02, 0.3, 0.9], rng.integers(levels, size=(140, 4)).astype(np.float32)
    judge = Judge(truth, np.where(rng.random(140) < 0.1, UNLABELLED, np.arange(140) % files))
    sample = judge.sample(without=range(1, judge.bundles, 5))
    for auc, counts in zip(sample.aucs(judge.tally(scores))[:3], sample._counts_bg.astype(int), strict=False):
        rows = np.arange(140).repeat(np.where(judge.labelled_w, counts[judge.bundle_w], 0))
        expected = macro_auc(pd.DataFrame(truth[rows]), pd.DataFrame(scores[rows]))
        assert np.isnan(auc) if expected is None else auc == pytest.approx(expected)


def test_decoding_counts_once_each_spectrogram_once_and_each_fold_and_pass():
    costs = [ModelCost(load_s=0, decoding_s=1, spectrogram_s=10, network_s=each) for each in (100, 1000, 10_000)]
    pricing = Pricing(costs, ["a", "a", "b"], windows=2)
    seats = [Seat(0, folds=3), Seat(1, shifted=True), Seat(2)]
    assert pricing.seconds(seats) == pytest.approx(2 * 12_321)
    assert pricing.seconds(seats[:2]) == pytest.approx(2 * 2_311)


def test_thin_evidence_drops_the_useless_run_and_leaves_the_rest_a_plain_mean():
    plain = 0
    for seed in range(12):
        labelled = with_noise((world := equals(seed, 4)).part(3, 30), 1, size=100)
        choice = choose(world.search(labelled, [], seats=4))
        assert choice.left_out[1] == "too weak"
        design = choice.design
        plain += (
            sorted(design.seats, key=lambda s: s.number) == [Seat(0), Seat(2), Seat(3)]
            and not design.post.post_settings()
        )
    assert plain >= 10


def test_ample_evidence_weighs_down_a_weaker_run_and_gains_on_other_files():
    world = equals(runs=2)
    labelled, other = (with_noise(world.part(number, 600), 0, size=1.5) for number in (3, 4))
    design = choose(world.search(labelled, [], seats=2)).design
    trial = Trial(other, world.candidates, {})
    fitted, plain = (aucs[0] for aucs in trial.aucs([design, Design((Seat(0), Seat(1)))], trial.whole))
    assert (design.seats[0].number, fitted > plain + 0.002) == (1, True)


def test_a_noisy_run_does_not_pass_for_a_diverse_one():
    taken = 0
    for seed in range(10):
        labelled = with_noise((world := equals(seed, 4)).part(3, 12), 0, size=1)
        taken += 0 in choose(world.search(labelled, [], seats=3)).design.numbers
    assert taken <= 5  # chance alone would take it 7.5 times


def test_a_tight_budget_takes_cheap_runs_that_together_beat_a_dear_one():
    search = (world := equals(runs=4)).search(world.part(3, 100), [], seats=3)
    choice = choose(search, pricing=priced(3, 1, 1, 1))
    assert (sorted(choice.design.numbers), choice.left_out) == ([1, 2, 3], {0: "does not fit"})


def test_further_folds_take_what_time_the_runs_leave():
    search = (world := equals(runs=2)).search(None, [], seats=5)
    design = choose(search, candidates=[replace(each, folds=4) for each in world.candidates]).design
    assert design.seats == (Seat(0, folds=3), Seat(1, folds=2))


@pytest.mark.parametrize("files", [0, 60])
def test_the_only_run_that_knows_some_classes_is_kept(files):
    world, is_insect = equals(), np.arange(30) >= 27
    candidates = [replace(each, known_c=is_insect == (n == 2)) for n, each in enumerate(world.candidates)]
    trial = Trial(with_noise(world.part(3, files), 2, size=2), candidates, {}) if files else None
    search = replace(world.search(None, [], seats=2), candidates=candidates, trial=trial)
    assert 2 in choose(search).design.numbers
    with pytest.raises(KitError, match="every class"):
        choose(search, budget_s=1)


def test_a_settings_mean_public_score_outweighs_one_lucky_seed():
    world = World(0, settings=3, seeds=3)
    scores = [0.70, 0.61, 0.61, 0.68, 0.68, 0.67, 0.64, 0.63, 0.65]
    public = [PublicScore(run.run_id, run.setting, s, 0.01) for run, s in zip(world.candidates, scores, strict=True)]
    assert choose(world.search(None, public, seats=1)).design.numbers[0] in (3, 4, 5)
    # A seed that was never submitted has its setting's standing.
    unsubmitted = choose(
        world.search(None, public[:5] + public[6:], seats=1), pricing=priced(1, 1, 1, 9, 9, 1, 1, 1, 1)
    )
    assert unsubmitted.design.numbers == [5]


def test_a_seed_that_collapsed_is_dropped_and_does_not_hide_the_other_scores():
    world, scores = World(0, settings=3, seeds=3), [0.70, 0.70, 0.50, *[0.66] * 3, *[0.62] * 3]
    public = [PublicScore(run.run_id, run.setting, s, 0.01) for run, s in zip(world.candidates, scores, strict=True)]
    taken = choose(world.search(None, public, seats=9)).design.numbers
    assert taken[0] < 2 and not {2, 6, 7, 8} & set(taken)


def test_one_good_run_is_found_among_useless_ones():
    labelled = (world := equals(runs=6)).part(3, 60)
    for number in range(5):
        labelled = with_noise(labelled, number, size=100)
    assert choose(world.search(labelled, [], seats=6)).design.numbers == [5]


def test_a_weak_run_is_taken_if_only_it_covers_the_classes_in_time():
    world, is_first = equals(), np.arange(30) < 15
    candidates = [
        replace(c, known_c=k) for c, k in zip(world.candidates, [is_first, ~is_first, is_first | True], strict=True)
    ]
    trial = Trial(with_noise(world.part(3, 100), 2, size=5), candidates, {})
    assert choose(world.search(None, [], seats=1), candidates=candidates, trial=trial).design.numbers == [2]


def test_a_plan_of_runs_that_were_not_judged_has_no_estimate():
    labelled = (world := equals(runs=2)).part(3, 20)
    search = world.search(replace(labelled, scores={1: labelled.scores[1]}), [], seats=1)
    assert replace(search, pricing=priced(1, 9)).estimate() is None


def steady(evidence, columns=slice(None)):
    """These classes sound all through the files in which they sound at all."""
    by_file = evidence.truth_wc.reshape(-1, WINDOWS, len(evidence.classes))
    added = np.zeros_like(evidence.truth_wc)
    added[:, columns] = (by_file.any(axis=1).repeat(WINDOWS, axis=0) & ~evidence.truth_wc)[:, columns]
    scores = {number: expit(logit(each) + 1.1 * added).astype(np.float32) for number, each in evidence.scores.items()}
    return replace(evidence, truth_wc=evidence.truth_wc | added, scores=scores)


def test_neighbours_are_judged_on_continuous_soundscapes_only():
    labelled = steady((world := equals(runs=1)).part(3, 100))
    joined, continuous = (
        choose(world.search(replace(labelled, is_continuous=each), [], seats=1), smoothing=None)
        for each in (False, True)
    )
    assert (joined.design.post.post_settings(), "joined clips" in joined.decisions["smoothing"]) == (
        {"smoothing": 0.1},
        True,
    )
    assert len(continuous.design.post.smoothing) == 5


def test_a_taxon_gets_a_kernel_of_its_own():
    labelled = replace(steady((world := equals(runs=1)).part(3, 400), slice(8)), is_continuous=True)
    # The birds' calls are strong and brief, so that smoothing them does harm.
    brief = expit(logit(labelled.scores[0]) + 2 * labelled.truth_wc * (np.arange(30) >= 8)).astype(np.float32)
    taxa = {"Insecta": labelled.classes[:8], "Aves": labelled.classes[8:]}
    trial = Trial(replace(labelled, scores={0: brief}), world.candidates, taxa)
    post = choose(world.search(None, [], seats=1), trial=trial, smoothing=None).design.post
    assert (list(post.taxon_smoothing), len(post.taxon_smoothing["Insecta"])) == (["Insecta"], 5)


@pytest.mark.parametrize("sites_differ", [True, False])
def test_a_prior_is_taken_only_if_it_holds_on_other_files(sites_differ):
    labelled = (world := equals(runs=1)).part(3, 200)
    first_heard = labelled.truth_wc.reshape(200, WINDOWS, 30).any(axis=1).argmax(axis=1)
    sites = first_heard if sites_differ else range(200)  # a site for each file would be a perfect prior of itself
    labelled = replace(labelled, stems=[f"{file}_S{site}_20250101_060000" for file, site in enumerate(sites)])
    assert bool(choose(world.search(labelled, [], seats=1)).design.post.prior) == sites_differ


@pytest.mark.parametrize(("seats", "helps", "shifted"), [(2, True, True), (1, True, False), (2, False, False)])
def test_a_shifted_pass_must_help_and_fit(seats, helps, shifted):
    both, world = equals(runs=2).part(3, 150), equals(runs=1)
    second = both.scores[1] if helps else with_noise(both, 1, size=100).scores[1]
    labelled = replace(both, scores={0: both.scores[0]}, is_continuous=True, shifted=lambda number: second)
    assert choose(world.search(labelled, [], seats)).design.seats[0].shifted == shifted


def test_trees_that_help_are_taken():
    both, world = equals(runs=2).part(3, 150), equals(runs=1)
    labelled = replace(with_noise(both, 0, size=1), is_continuous=True, rescored=lambda number: both.scores[1])
    candidates = [replace(world.candidates[0], has_trees=True)]
    trial = Trial(replace(labelled, scores={0: labelled.scores[0]}), candidates, {})
    assert choose(world.search(None, [], seats=1), candidates=candidates, trial=trial).design.seats[0].rescored


def test_the_estimate_does_not_share_the_luck_of_the_choice():
    """Of many runs that know nothing, the one that is chosen looks good on the files that chose it."""
    seen, estimated = [], []
    for seed in range(6):
        labelled = (world := equals(seed, 16)).part(3, 20)
        for number in range(16):
            labelled = with_noise(labelled, number, size=1000)
        search = world.search(labelled, [], seats=1)
        seen.append(search.trial.aucs([choose(search).design], search.trial.whole)[0][0])
        estimated.append(search.estimate().value)
    assert np.mean(seen) > 0.53 > 0.51 > np.mean(estimated)


def test_intervals_cover_as_often_as_they_claim():
    world, design, covered, widths = equals(runs=1), Design((Seat(0),)), [], []
    trials = (
        Trial(world.part(number, files), world.candidates, {}) for number, files in enumerate([8000] + [40] * 150)
    )
    truth, *intervals = (trial.whole.score_interval(*trial.aucs([design], trial.whole)) for trial in trials)
    covered, widths = (
        [each.low <= truth.value <= each.high for each in intervals],
        [each.high - each.low for each in intervals],
    )
    assert np.mean(covered) >= 0.9
    assert np.mean(widths) < 5 * np.std([each.value for each in intervals])


def test_the_plan_beats_the_top_four_by_public_score_and_does_not_lose_to_the_plain_mean():
    results = pd.DataFrame(
        row for seed in range(8) for row in play(World(seed, settings=6, seeds=2), (66,), 300)
    ).mean()
    assert results["over top four, in twice the time"] > 0
    assert results["over plain mean"] > -0.0005
    assert results["covered"] >= 0.75


def test_the_interval_of_a_difference_covers_too():
    world, designs = equals(runs=2), [Design((Seat(0),)), Design((Seat(1),))]
    trials = (
        Trial(world.part(number, files), world.candidates, {}) for number, files in enumerate([8000] + [40] * 100)
    )
    truth, *intervals = (t.whole.difference_interval(np.subtract(*t.aucs(designs, t.whole))) for t in trials)
    assert 0.9 <= np.mean([each.low <= truth.value <= each.high for each in intervals]) < 1
