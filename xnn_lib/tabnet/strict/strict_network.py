"""The network of strict masks: a predictor, and a selector that chooses the next column."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from xnn_lib.estimator.model_file import State
from xnn_lib.estimator.network_classifier import Network, get_linear_tensors
from xnn_lib.training.encoder import Encoder


@dataclass(frozen=True)
class StrictArchitecture:
    """The field names are keys of the saved format, except that of `selector_width`."""

    n_classes: int
    n_steps: int
    read_cost: float  # in nats
    predictor_width: int = 96
    selector_width: int = 64


class AcquisitionTrace(NamedTuple):
    """Every row is run for `max_reads` steps; `is_read` marks those before the row's stop."""

    column_indices: Tensor  # (steps, rows): the column selected
    is_read: Tensor  # (steps, rows)
    observations: Tensor  # (steps + 1, rows, width + columns): before any read, and after each


class StrictNetwork(Network):
    """A predictor and a selector: two MLPs that see only the set S of the columns read so far.

    Their input is the observation o_S: the encoded inputs of the columns in S, zeros for all other
    inputs, and an indicator of each column in S.

        p(y | S) = softmax(predictor(o_S))
        V(j | S) = exp(selector(o_S)_j)     the value of information of column j, in nats

    Each step reads the unread column with the largest V, or stops if that V is not above
    `read_cost`. The package's docstring defines what V estimates.
    """

    predict_batch_rows = 1024  # small, because the observations of every step are kept

    def __init__(self, encoder: Encoder, architecture: StrictArchitecture) -> None:
        super().__init__(encoder, architecture)
        self.n_columns = encoder.n_columns
        self.max_reads = min(architecture.n_steps, self.n_columns)
        n_inputs = encoder.width + self.n_columns
        self.predictor = _build_mlp(n_inputs, architecture.predictor_width, architecture.n_classes)
        self.selector = _build_mlp(n_inputs, architecture.selector_width, self.n_columns)
        for mlp in (self.predictor, self.selector):
            smooth_weights = encoder.sample_smooth_weights(len(mlp.get_parameter("0.bias")))
            mlp.get_parameter("0.weight").data[:, : encoder.width] = smooth_weights.cpu()
        nn.init.constant_(self.selector.get_parameter("4.bias"), -4.0)  # V starts near 0.02

    @torch.no_grad()
    def acquire_columns(
        self, positions: Tensor, exploration_rate: Tensor | None = None
    ) -> AcquisitionTrace:
        """Run the selector. In training, it reads a random column with `exploration_rate`."""
        full_observation = self.make_full_observation(positions)  # (rows, width + columns)
        indicator_columns = torch.arange(self.n_columns, device=full_observation.device)
        # The column that each entry of an observation belongs to.
        entry_columns = torch.cat([self.encoder.column_indices, indicator_columns])
        observations = full_observation.new_zeros(self.max_reads + 1, *full_observation.shape)
        selections, best_values = [], []
        for step in range(self.max_reads):
            observation = observations[step]
            scores = self.exclude_read_columns(self.selector(observation), observation)  # log V
            best_values.append(scores.amax(dim=1).exp())
            if exploration_rate is not None:
                should_explore = torch.rand_like(scores[:, :1]) < exploration_rate  # (rows, 1)
                scores = torch.where(should_explore, torch.rand_like(scores), scores)
                scores = self.exclude_read_columns(scores, observation)
            selections.append(scores.argmax(dim=1))
            is_revealed = entry_columns == selections[-1][:, None]  # (rows, width + columns)
            torch.where(is_revealed, full_observation, observation, out=observations[step + 1])
        is_read = (torch.stack(best_values) > self.architecture.read_cost).cumprod(dim=0).bool()
        return AcquisitionTrace(torch.stack(selections), is_read, observations)

    def make_full_observation(self, positions: Tensor) -> Tensor:
        """Return the observation in which every column is read, as (rows, width + columns)."""
        return F.pad(self.encoder(positions), (0, self.n_columns), value=1.0)

    def exclude_read_columns(self, scores: Tensor, observations: Tensor) -> Tensor:
        """Return the (..., columns) `scores`, with -inf for each column that has been read."""
        return scores.masked_fill(observations[..., -self.n_columns :] > 0, -torch.inf)

    def forward(self, positions: Tensor) -> Tensor:
        _, is_read, observations = self.acquire_columns(positions)
        row_indices = torch.arange(len(positions), device=observations.device)
        return self.predictor(observations[is_read.sum(dim=0), row_indices])

    def compute_masks(self, positions: Tensor) -> Tensor:
        """Return (rows, steps, columns): one-hot for each read, and zeros after the stop."""
        column_indices, is_read, observations = self.acquire_columns(positions)
        masks = observations.new_zeros(self.architecture.n_steps, len(positions), self.n_columns)
        entries = is_read[:, :, None].to(masks.dtype)
        masks[: self.max_reads].scatter_(2, column_indices[:, :, None], entries)
        return masks.transpose(0, 1)

    def compute_importances(self, positions: Tensor) -> Tensor:
        """Return (rows, columns): 1 for each column that was read."""
        return self.compute_masks(positions).sum(dim=1)

    def predict_step_probabilities(self, positions: Tensor) -> Tensor:
        """Return (rows, steps + 1, classes): p(y | S) before the first read, and after each."""
        observations = self.acquire_columns(positions).observations
        return self.predictor(observations).softmax(dim=2).transpose(0, 1)

    # The saved format calls the selector "picker".

    @classmethod
    def from_saved_architecture(cls, encoder: Encoder, architecture: State) -> Self:
        """Build an untrained network from the result of `serialize_architecture`."""
        fields = dict(architecture)
        fields["selector_width"] = fields.pop("picker_width")
        return cls(encoder, StrictArchitecture(**fields))

    def serialize_architecture(self) -> State:
        fields = super().serialize_architecture()
        fields["picker_width"] = fields.pop("selector_width")
        return fields

    def get_saved_tensors(self) -> dict[str, Any]:
        return {
            name: [get_linear_tensors(layer) for layer in mlp if isinstance(layer, nn.Linear)]
            for name, mlp in [("predictor", self.predictor), ("picker", self.selector)]
        }


def _build_mlp(n_inputs: int, width: int, n_outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for input_width in (n_inputs, width):
        layers += [nn.Linear(input_width, width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Linear(width, n_outputs))
