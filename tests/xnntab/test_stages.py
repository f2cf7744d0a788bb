from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from xnn_lib import XNNTabClassifier
from xnn_lib.errors import InputError


def copy_weights(module):
    return parameters_to_vector(module.parameters()).detach()


@pytest.fixture(scope="module", params=["default", "preset"])
def run(request, adult):
    """All four stages, with each module's weights from before the stages that follow it."""
    estimator = XNNTabClassifier()
    if request.param == "preset":
        estimator = XNNTabClassifier.from_preset("adult", max_epochs=8)
    stages = estimator.stages(*adult[:2])
    run = SimpleNamespace(estimator=estimator, stages=stages)
    stages.train_mlp()
    run.mlp_weights = copy_weights(stages.mlp)
    stages.train_dictionary()
    run.dictionary_weights = copy_weights(stages.dictionary)
    run.decision_weights = copy_weights(stages.decision)
    stages.tune_decision()
    run.unfolded_logits = stages.logits()
    stages.fold()
    return run


def test_later_stages_leave_earlier_modules_frozen(run):
    assert torch.equal(copy_weights(run.stages.mlp), run.mlp_weights)
    assert torch.equal(copy_weights(run.stages.dictionary), run.dictionary_weights)


def test_tune_decision_changes_decision_layer(run):
    assert not torch.equal(copy_weights(run.stages.decision), run.decision_weights)


def test_fold_preserves_logits(run):
    np.testing.assert_allclose(run.stages.logits(), run.unfolded_logits, atol=1e-4, rtol=0)


def test_stages_reach_expected_accuracy(run):
    assert run.stages.accuracy() > 0.82


def test_stages_leave_estimator_unfitted(run):
    assert not hasattr(run.estimator, "schema_")


def test_stage_out_of_order_names_next_method(make_customers):
    stages = XNNTabClassifier().stages(*make_customers(100)[:2])
    with pytest.raises(InputError, match="call train_mlp"):
        stages.fold()
