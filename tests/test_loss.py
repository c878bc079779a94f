import math

import pandas as pd
import pytest
import torch

from kit.data.recording import Recording
from kit.train.loop import make_optimizer
from kit.train.loss import Criterion, l1_norm, logit_loss
from kit.train.recipe import Recipe
from kit.train.settings import TrainSettings
from kit.train.targets import Targets
from kit.train.validation import held_out_metrics


def loss(probabilities, targets, weights, **settings):
    logits, targets, weights = torch.tensor([probabilities]).logit(), torch.tensor([targets]), torch.tensor([weights])
    recipe = Recipe(model={"backbone": "any"}, train={"positive_weight": 1} | settings)
    return Criterion(recipe)(logits, None, Targets(targets, weights, *[torch.empty(0)] * 3)).item()


def test_the_weighted_focal_loss():
    expected = (2 * 0.2**2 * -math.log(0.8) + 0.5 * 0.4**2 * -math.log(0.6)) / 3
    assert loss([[0.8, 0.4, 0.9]], [[1.0, 0, 0]], [[2, 0.5, 0]], focal_gamma=2) == pytest.approx(expected, rel=1e-5)


def test_without_gamma_it_is_the_cross_entropy_with_weighted_positives():
    expected = (-10 * math.log(0.8) - math.log(0.6)) / 2
    assert loss([[0.8, 0.4]], [[1.0, 0]], [[1, 1]], positive_weight=10) == pytest.approx(expected, rel=1e-5)


def test_focal_by_name_has_a_gamma_of_two():
    arguments = [[0.8, 0.4]], [[1.0, 0]], [[1, 1]]
    assert loss(*arguments, loss="focal") == loss(*arguments, focal_gamma=2) != loss(*arguments)


def test_the_cross_entropy_shares_its_target_and_leaves_out_masked_classes():
    # Odds of 1, 3 and 4 give chances of an eighth, three eighths and a half.
    expected = -(math.log(1 / 8) + math.log(3 / 8)) / 2
    assert loss([[0.5, 0.75, 0.8, 0.99]], [[1.0, 1, 0, 1]], [[1, 1, 1, 0]], loss="ce") == pytest.approx(expected)


def test_soft_auc_is_the_mean_over_all_pairs():
    scores, targets = [0.9, 0.3, 0.4, 0.2], [1.0, 0.7, 0.0, 0.1]
    pairs = [
        math.log1p(math.exp(scores[low] - scores[high])) * (targets[high] - 0.5) * (0.5 - targets[low])
        for high in (0, 1)
        for low in (2, 3)
    ]
    arguments = [scores], [targets], [[1, 1, 1, 1]]
    assert loss(*arguments, loss="soft-auc") == pytest.approx(sum(pairs) / 4 + 0.25 * loss(*arguments))
    assert loss([[0.5]], [[0.0]], [[1]], loss="soft-auc") == pytest.approx(0.25 * math.log(2))


def test_distillation_is_the_divergence_from_the_softened_teacher():
    student, teacher = torch.tensor([2.0, -1, 5]), torch.tensor([-3.0, -1, 0])
    pair = (torch.distributions.Bernoulli(logits=each[:2] / 4) for each in (teacher, student))
    expected = 16 * torch.distributions.kl_divergence(*pair).sum() / 3
    torch.testing.assert_close(logit_loss(student, teacher.sigmoid(), torch.tensor([1.0, 1, 0]), 4), expected)


def test_a_clips_logit_is_the_log_mean_exp_of_its_tiles():
    # Odds of 7 and of 1 pool to odds of 4.
    assert loss([[7 / 8], [0.5]], [[1.0]], [[1]], pooling="clip") == pytest.approx(-math.log(0.8), rel=1e-5)


def test_l1_counts_weights_and_not_biases():
    layer = torch.nn.Linear(2, 1)
    layer.load_state_dict({"weight": torch.tensor([[-2, 0.5]]), "bias": torch.tensor([9])})
    assert l1_norm(layer).item() == 2.5


def test_accuracy_counts_the_primary_label_and_auc_the_secondary_too():
    labels = [("a", ()), ("a", ("b",)), ("b", ()), ("b", ())]
    recordings = [Recording(str(number), None, *label, "", 1) for number, label in enumerate(labels)]
    table = pd.DataFrame({"a": [0.9, 0.5, 0.1, 0.6], "b": [0.2, 0.7, 0.8, 0.3]}, list("0123"))
    assert held_out_metrics(table, recordings) == {"out_of_fold_auc": (0.75 + 1) / 2, "out_of_fold_accuracy": 0.5}


@pytest.mark.parametrize(("relative_lr", "gains"), [(True, [(5, 1), (1, 3)]), (False, [(1, 4)])])
def test_a_relative_rate_grows_with_the_norm_of_a_layers_filters(relative_lr, gains):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))
    model[0].load_state_dict({"weight": torch.tensor([[3.0, 4], [0, -5]]), "bias": torch.tensor([9, 9])})
    torch.nn.init.constant_(model[1].weight, 0.1)
    groups = make_optimizer(model, TrainSettings(relative_lr=relative_lr)).param_groups
    assert [(group["gain"], len(group["params"])) for group in groups] == gains
