"""The losses of TabNet and InterpreTabNet.

Each regularizer takes distributions over the columns, as (steps, columns, rows), and averages over
steps and rows.
"""

import math
from typing import Any

import torch
from torch import Tensor

from xnn_lib.tabnet.network import TabNet
from xnn_lib.training.trainer import LossFunction, prediction_loss

# r_M ramps up from zero over at most this fraction of training, and at most this many updates:
# a network that has long relied on every column does not recover once its masks are separated.
MAX_RAMP_FRACTION = 0.6
MAX_RAMP_UPDATES = 1000
MIN_FULL_WEIGHT_UPDATES = 300  # left after the ramp, for the masks to separate
LOG_EPSILON = 1e-7  # Departure: inside logarithms, since a maximized divergence has no other bound.


def compute_entropy(masks: Tensor) -> Tensor:
    """Return the mean entropy -Σ M log M, which is TabNet's sparsity regularizer L_sparse."""
    return -(masks * (masks + LOG_EPSILON).log()).sum(dim=1).mean()


def kl_to_uniform(Q: Tensor) -> Tensor:
    """Return KL(Q_k ‖ uniform), the variational term of InterpreTabNet's Equation 3.

    Args:
        Q (Tensor): Each step's distribution over the columns, of shape (steps, columns, rows).

    Returns:
        Tensor: A scalar in nats, averaged over steps and rows.
    """
    return math.log(Q.shape[1]) - compute_entropy(Q)


def kl_between_steps(Q: Tensor, most: float | None = None) -> Tensor:
    """Return KL(Q_i ‖ Q_j) between steps i ≠ j: the KL regularizer, whose weight is r_M.

    With K steps, its sum over j is Σ Q_i · (K log Q_i - Σ_j log Q_j), so no pair is ever formed.

    Departure: a row's divergence is clipped at `most`. Unclipped, it continues to grow after the
    masks have separated, until each has a single column and the other columns are unused.

    Args:
        Q (Tensor): Each step's distribution over the columns, of shape (steps, columns, rows).
        most (float or None): The maximum divergence of a row, in nats. None sets no limit.

    Returns:
        Tensor: A scalar in nats, averaged over ordered pairs of steps and over rows.
    """
    log_Q = (Q + LOG_EPSILON).log()
    divergences = (Q * (log_Q - log_Q.mean(dim=0))).sum(dim=(0, 1)) / max(len(Q) - 1, 1)  # (rows,)
    return (divergences if most is None else divergences.clamp(max=most)).mean()


def make_tabnet_loss(network: TabNet, sparsity: float) -> LossFunction:
    """Return TabNet's loss: cross-entropy + λ · entropy(M), where λ is `sparsity`."""

    def compute_loss(_progress: Tensor, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        output = network.run_steps(x)
        cross_entropy = prediction_loss(output.logits, y, weights)
        return cross_entropy + sparsity * compute_entropy(torch.stack(output.masks))

    return compute_loss


def compute_ramp_fraction(n_updates: int) -> float:
    """Return the fraction of training over which r_M rises from zero."""
    available_fraction = max(1 - MIN_FULL_WEIGHT_UPDATES / n_updates, 0.05)
    return min(available_fraction, MAX_RAMP_FRACTION, MAX_RAMP_UPDATES / n_updates)


def make_interpretabnet_loss(
    network: TabNet, params: Any, r_m: float, ramp_fraction: float
) -> LossFunction:
    """Return InterpreTabNet's loss, in which Q is the softmax of the attention logits:

        cross-entropy + λ · (β · KL(Q_k ‖ uniform) - r_M · KL(Q_i ‖ Q_j))

    `params` is the estimator, which holds `sparsity` (λ), `beta` (β), `noise` and `max_divergence`.

    Departure: Equation 3 has no λ or β, and sums where we average, so our r_M has another scale.
    """

    def compute_loss(progress: Tensor, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        # Departure: the noise is annealed to zero, and r_M rises slowly at first. The network thus
        # learns which columns interact before its masks are separated.
        output = network.run_steps(x, params.noise * (1 - progress) if params.noise else None)
        ramped_r_m = r_m * (progress / ramp_fraction).clamp(max=1) ** 3
        Q = torch.stack(output.attention_logits).softmax(dim=1)  # (steps, columns, rows)
        # The KL regularizer enters the loss here. Its r_M term is negative, and so is maximized.
        prior_term = params.beta * kl_to_uniform(Q)
        kl_regularizer = prior_term - ramped_r_m * kl_between_steps(Q, params.max_divergence)
        return prediction_loss(output.logits, y, weights) + params.sparsity * kl_regularizer

    return compute_loss
