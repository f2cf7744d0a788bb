from unittest.mock import Mock

import numpy as np
import pytest
import torch

from xnn_lib import InterpreTabNetClassifier
from xnn_lib.tabnet.losses import (
    compute_entropy,
    kl_between_steps,
    kl_to_uniform,
    make_interpretabnet_loss,
)
from xnn_lib.tabnet.network import TabNetOutput

UNIFORM = [0.5, 0.5]
SKEWED = [0.9, 0.1]
KL_UNIFORM_TO_SKEWED = 0.5 * np.log(25 / 9)
KL_SKEWED_TO_UNIFORM = 0.9 * np.log(1.8) + 0.1 * np.log(0.2)


def stack_masks(*masks):
    """Return one row's masks, as (steps, columns, 1)."""
    return torch.tensor(masks, dtype=torch.float64)[:, :, None]


@pytest.mark.parametrize(
    "regularizer, masks, expected",
    [
        (compute_entropy, [UNIFORM], np.log(2)),
        (kl_to_uniform, [UNIFORM, SKEWED], KL_SKEWED_TO_UNIFORM / 2),
        (kl_between_steps, [UNIFORM, SKEWED], (KL_UNIFORM_TO_SKEWED + KL_SKEWED_TO_UNIFORM) / 2),
        (
            kl_between_steps,
            [UNIFORM, UNIFORM, SKEWED],
            (KL_UNIFORM_TO_SKEWED + KL_SKEWED_TO_UNIFORM) / 3,
        ),
        (kl_between_steps, [[1, 0], [0, 1]], np.log(1e7)),
        (kl_between_steps, [SKEWED], 0),
    ],
)
def test_regularizer_matches_hand_calculation(regularizer, masks, expected):
    assert regularizer(stack_masks(*masks)).item() == pytest.approx(expected, abs=1e-5)


def test_kl_between_steps_clips_each_row_separately():
    Q = torch.cat([stack_masks(SKEWED, [0.1, 0.9]), stack_masks([1, 0], [0, 1])], dim=2)
    assert kl_between_steps(Q, most=4).item() == pytest.approx((0.8 * np.log(9) + 4) / 2, abs=1e-5)


def evaluate_interpretabnet_loss(progress):
    """Return the loss of a mock network with r_M = 3, and the noise scale that it was given."""
    attention_logits = list(stack_masks(UNIFORM, SKEWED).log() + 7)
    network = Mock()
    network.run_steps.return_value = TabNetOutput(
        torch.tensor([[0.0, np.log(3)]]), [], attention_logits, []
    )
    params = InterpreTabNetClassifier(sparsity=0.1, beta=2, noise=0.8, max_divergence=None)
    compute_loss = make_interpretabnet_loss(network, params, r_m=3, ramp_fraction=0.5)
    loss = compute_loss(torch.tensor(progress), None, torch.tensor([1]), torch.ones(1))
    network.run_steps.assert_called_once()
    return loss.item(), network.run_steps.call_args.args[1].item()


@pytest.mark.parametrize("progress, ramped_r_m", [(0, 0), (0.25, 3 / 8), (0.5, 3)])
def test_interpretabnet_loss_matches_hand_calculation(progress, ramped_r_m):
    loss, _ = evaluate_interpretabnet_loss(progress)
    # -ln 0.75 = 0.28768. To uniform: (0 + 0.36806) / 2. Between steps: (0.51083 + 0.36806) / 2.
    assert loss == pytest.approx(0.28768 + 0.1 * (2 * 0.18403 - ramped_r_m * 0.43944), abs=1e-4)


@pytest.mark.parametrize("progress, expected", [(0, 0.8), (0.25, 0.6), (0.5, 0.4)])
def test_interpretabnet_loss_anneals_noise(progress, expected):
    _, noise_scale = evaluate_interpretabnet_loss(progress)
    assert noise_scale == pytest.approx(expected)
