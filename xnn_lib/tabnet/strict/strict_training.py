"""The schedule and the loss of strict masks. The package's docstring has the equation for V."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from xnn_lib.tabnet.strict.strict_network import StrictNetwork
from xnn_lib.training import Schedule, prediction_loss

DISCOUNT = 0.9  # of two orders of reading, prefer the one that gains information sooner
MIN_EXPLORATION_RATE = 0.15  # the probability of a random read in the second half of training
MAX_INFORMATION_VALUE = 20.0  # nats: far more than any column provides
L1_COEFFICIENT = 0.005  # on the predictor's first layer; divided by √(training rows)


def make_strict_schedule(schedule: Schedule, n_rows: int) -> Schedule:
    """Adapt the estimator's `schedule`. If its `max_epochs` is 0, choose that from `n_rows`."""
    default_epochs = int(np.clip(n_rows / 250, 12, 30) * max(1, n_rows / 40_000) ** 0.5)
    return replace(
        schedule,
        max_epochs=schedule.max_epochs or default_epochs,
        learning_rate=schedule.learning_rate / 3,  # strict masks need smaller updates
        batch_size=max(schedule.batch_size // 2, 1),
        max_gradient_norm=None,
        warmup_fraction=0.8,
        max_batches=40,
    )


def strict_loss(
    network: StrictNetwork, n_rows: int, progress: Tensor, x: Tensor, y: Tensor, weights: Tensor
) -> Tensor:
    """Return the predictor's cross-entropy + the selector's loss + an L1 penalty, for one batch."""
    # Reads start at random, so that the predictor first learns from any subset of the columns.
    exploration_rate = (1 - 2 * progress).clamp(min=MIN_EXPLORATION_RATE)
    column_indices, _, observations = network.acquire_columns(x, exploration_rate)
    # From the full observation, the predictor learns columns that only matter in combination.
    full_observation = network.make_full_observation(x)[None]
    predictor_inputs = torch.cat([observations, full_observation])
    logits = network.predictor(predictor_inputs)  # (steps + 2, rows, classes)
    log_values = network.selector(observations[:-1])  # log V: (steps, rows, columns)
    with torch.no_grad():  # the right-hand side of the equation for V, as (steps, rows)
        log_p = logits[:-1].movedim(2, 0).log_softmax(dim=0)  # (classes, steps + 1, rows)
        target_values = (log_p[:, 1:].exp() * log_p.diff(dim=1)).sum(dim=0).clamp(min=0)  # KL
        next_log_values = network.exclude_read_columns(log_values[1:], observations[1:-1])
        next_net_values = next_log_values.amax(dim=2).exp() - network.architecture.read_cost
        target_values[:-1] += DISCOUNT * next_net_values.clamp(0, 5)
    selected_log_values = log_values.gather(2, column_indices[:, :, None])[:, :, 0]
    selector_losses = _scaled_poisson_loss(selected_log_values, target_values)
    input_weights = network.predictor.get_parameter("0.weight")
    l1_penalty = L1_COEFFICIENT / n_rows**0.5 * input_weights.abs().sum()
    return prediction_loss(logits, y, weights) + (selector_losses * weights).mean() + l1_penalty


def _scaled_poisson_loss(log_values: Tensor, targets: Tensor) -> Tensor:
    """Return (V - target · log V) / √(V + 0.01), elementwise.

    The Poisson loss estimates a mean to a relative precision, which matters because values near
    zero decide when to stop.
    """
    # Above MAX_INFORMATION_VALUE, exp is extended linearly, or one outlier would overflow it.
    clipped = log_values.clamp(max=math.log(MAX_INFORMATION_VALUE))
    values = clipped.exp() * (1 + log_values - clipped)
    scale = (clipped.detach().exp() + 0.01) ** 0.5
    return (values - targets.clamp(max=MAX_INFORMATION_VALUE) * log_values) / scale
