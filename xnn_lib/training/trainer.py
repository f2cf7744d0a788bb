"""The training loop of every network, on any device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd
import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.swa_utils import get_ema_multi_avg_fn
from tqdm import trange

from xnn_lib.errors import InputError
from xnn_lib.training.devices import capture_cuda_graph, raise_malloc_threshold

MIN_IMPROVEMENT = 1e-4  # a smaller decrease is checkpointed, but does not reset `patience`
LossFunction = Callable[..., Tensor]  # (progress, *batch) -> scalar


@dataclass(frozen=True)
class Schedule:
    """The optimizer's hyperparameters and the stopping criteria.

    Attributes:
        patience: Epochs without a lower validation loss before training stops.
        weight_decay: Decoupled, as in AdamW.
        ema_steps: The span of an exponential moving average of the weights, which is validated and
            kept in place of the weights themselves. 0 disables it.
        max_gradient_norm: The threshold of gradient clipping.
        has_cosine_decay: Whether the learning rate decays to zero over `max_epochs`.
        warmup_fraction: The initial fraction of `max_epochs` in which no checkpoint is kept and
            `patience` does not stop training.
        target_loss: Training stops once the validation loss is below this.
        min_batches: A small dataset gets smaller batches, so that an epoch has this many updates.
        max_batches: On a large dataset, an epoch is this many random batches.
    """

    learning_rate: float
    batch_size: int
    max_epochs: int
    patience: int
    weight_decay: float = 0.0
    ema_steps: float = 0.0
    max_gradient_norm: float | None = None
    has_cosine_decay: bool = False
    warmup_fraction: float = 0.0
    target_loss: float = 0.0
    min_batches: int = 8
    max_batches: int | None = None

    def compute_batch_layout(self, n_rows: int) -> tuple[int, int]:
        """Return the batch size and the number of batches in an epoch."""
        min_batches = max(min(self.min_batches, n_rows // 16), 1)  # of at least 16 rows each
        batch_size = min(self.batch_size, n_rows // min_batches)
        return batch_size, min(n_rows // batch_size, self.max_batches or n_rows)


def prediction_loss(outputs: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean cross-entropy, or the squared error if `y` is floating-point.

    `outputs` is (..., rows, outputs), and `weights` broadcasts to (..., rows).
    """
    if y.is_floating_point():
        losses = (outputs[..., 0] - y).square()
    else:
        # With the classes first, softmax is vectorized over the rows: several times faster.
        log_probabilities = outputs.movedim(-1, 0).log_softmax(0)  # (classes, ..., rows)
        losses = -log_probabilities.gather(0, y.expand(1, *log_probabilities.shape[1:]))[0]
    return (losses * weights).mean()


@dataclass(eq=False, repr=False)
class Trainer:
    """Adam with early stopping, on tensors that are already on the module's device.

    Args:
        module: The network to train. After `fit`, it has the weights of the best epoch.
        loss: Called as `loss(progress, *batch)` and minimized. `progress` is a scalar tensor that
            goes from 0 to 1 over `max_epochs`.
        data: Tensors of shape (rows, ...), from which the batches are drawn.
        validate: Returns the validation loss. Called after each epoch, in evaluation mode.
    """

    module: nn.Module
    loss: LossFunction
    data: Sequence[Tensor]
    validate: Callable[[], Tensor]
    schedule: Schedule
    # Each is called with the trainer after every epoch's validation, in all fits of the process.
    epoch_callbacks: ClassVar[list[Callable[["Trainer"], None]]] = []

    def __post_init__(self) -> None:
        self.batch_size, self.n_batches = self.schedule.compute_batch_layout(len(self.data[0]))
        self.device = self.data[0].device

        self.parameters: list[Tensor] = list(self.module.parameters())
        self.first_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.second_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.step_counts = [torch.zeros((), device=self.device) for _ in self.parameters]
        self.progress = torch.zeros((), device=self.device)
        self.epoch_loss_sum = torch.zeros((), device=self.device)

        # Parameters and buffers. These share memory with the module.
        self.state = list(filter(torch.is_floating_point, self.module.state_dict().values()))
        self.ema_state = _clone_tensors(self.state) if self.schedule.ema_steps else self.state
        self.best_state = _clone_tensors(self.state)
        self.best_loss = math.inf
        self.last_improved_epoch = 0
        self.history: list[dict[str, float]] = []

    def fit(self, label: str = "", verbose: bool = False) -> pd.DataFrame:
        """Train the module and return the losses of each epoch. Call it inside `seed_torch`."""
        raise_malloc_threshold()
        epochs = trange(self.schedule.max_epochs, desc=label, unit="epoch", disable=not verbose)
        with capture_cuda_graph(self.step, self.device) as step:
            for _ in epochs:
                self.module.train()
                self.epoch_loss_sum.zero_()
                permutation = torch.randperm(len(self.data[0]), device=self.device)
                for row_indices in permutation.split(self.batch_size)[: self.n_batches]:
                    step(row_indices)
                should_stop = self._validate_epoch()
                for callback in self.epoch_callbacks:
                    callback(self)
                if should_stop:
                    break
        if math.isinf(self.best_loss):
            raise InputError("Training diverged: no epoch had a finite loss. Lower learning_rate.")
        _copy_tensors(self.best_state, self.state)
        return pd.DataFrame(self.history)

    def step(self, row_indices: Tensor) -> None:
        """Apply one update. It reads nothing back from the device, so it can be a CUDA graph."""
        schedule = self.schedule
        batch = [tensor.index_select(0, row_indices) for tensor in self.data]
        loss = self.loss(self.progress, *batch)
        gradients = list(torch.autograd.grad(loss, self.parameters, materialize_grads=True))
        with torch.no_grad():
            gradients = [gradient.contiguous() for gradient in gradients]  # as fused Adam assumes
            learning_rate: Tensor | float = schedule.learning_rate
            if schedule.has_cosine_decay:  # the learning-rate schedule: cosine annealing
                learning_rate = learning_rate * torch.cos(self.progress * (math.pi / 2)) ** 2
            clip_divisor = None
            if schedule.max_gradient_norm:
                gradient_norm = nn.utils.get_total_norm(gradients)
                clip_divisor = (gradient_norm / schedule.max_gradient_norm).clamp(min=1)
            # The functional form, because constructing torch.optim.Adam costs a second of imports.
            adam(
                self.parameters, gradients, self.first_moments, self.second_moments, [],
                self.step_counts, fused=True, capturable=row_indices.is_cuda,
                grad_scale=clip_divisor, lr=learning_rate, eps=1e-8, beta1=0.9, beta2=0.999,
                amsgrad=False, maximize=False,
                weight_decay=schedule.weight_decay, decoupled_weight_decay=True,
            )  # fmt: skip
            if schedule.ema_steps:
                get_ema_multi_avg_fn(1 - 1 / schedule.ema_steps)(self.ema_state, self.state, None)
            self.progress += 1 / (schedule.max_epochs * self.n_batches)
            self.epoch_loss_sum += loss

    def _validate_epoch(self) -> bool:
        """Record the losses, checkpoint the best weights, and return whether to stop."""
        self.module.eval()
        training_state = _clone_tensors(self.state)
        _copy_tensors(self.ema_state, self.state)
        with torch.no_grad():
            validation_loss = float(self.validate())
        training_loss = float(self.epoch_loss_sum) / self.n_batches
        epoch = len(self.history) + 1
        losses = {"training_loss": training_loss, "validation_loss": validation_loss}
        self.history.append({"epoch": epoch, **losses})
        is_warmup = epoch < self.schedule.warmup_fraction * self.schedule.max_epochs
        if validation_loss < self.best_loss and math.isfinite(training_loss) and not is_warmup:
            if validation_loss < self.best_loss - MIN_IMPROVEMENT:
                self.last_improved_epoch = epoch
            self.best_loss = validation_loss
            _copy_tensors(self.state, self.best_state)
        _copy_tensors(training_state, self.state)
        has_stalled = not is_warmup and epoch - self.last_improved_epoch >= self.schedule.patience
        return has_stalled or validation_loss < self.schedule.target_loss


def _clone_tensors(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]


def _copy_tensors(sources: Sequence[Tensor], destinations: Sequence[Tensor]) -> None:
    for source, destination in zip(sources, destinations):
        destination.copy_(source)
