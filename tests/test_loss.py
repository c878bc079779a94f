import math

import pandas as pd
import pytest
import torch

from kit.data.recording import Recording
from kit.train.loop import make_optimizer
from kit.train.loss import l1_norm, label_loss
from kit.train.recipe import TrainSettings
from kit.train.validation import held_out_metrics


def loss(probabilities, targets, weights, **settings):
    logits, targets, weights = torch.tensor([probabilities]).logit(), torch.tensor([targets]), torch.tensor([weights])
    return label_loss(logits, targets, weights, TrainSettings(**{"positive_weight": 1} | settings)).item()


def test_the_weighted_focal_loss():
    expected = (2 * 0.2**2 * -math.log(0.8) + 0.5 * 0.4**2 * -math.log(0.6)) / 3
    assert loss([[0.8, 0.4, 0.9]], [[1.0, 0, 0]], [[2, 0.5, 0]], focal_gamma=2) == pytest.approx(expected, rel=1e-5)


def test_without_gamma_it_is_the_cross_entropy_with_weighted_positives():
    expected = (-10 * math.log(0.8) - math.log(0.6)) / 2
    assert loss([[0.8, 0.4]], [[1.0, 0]], [[1, 1]], positive_weight=10) == pytest.approx(expected, rel=1e-5)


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
