"""The input encoder of every network: imputation, one-hot and piecewise linear encoding, scaling.

Encoding has two phases, so that memory does not grow with the number of categories.

1. `compute_positions` converts a dataset once, to one float per value: its *position*. That is a
   category's code, or a number's fractional index among its column's knots. A missing number is
   imputed with the training median, and flagged in an extra position if training had any.
2. `forward` expands a batch of positions into the network's *inputs*. A category becomes one-hot.
   A number becomes one ramp from 0 to 1 for each pair of adjacent knots (the piecewise linear
   encoding of Gorishniy, Rubachev and Babenko 2022).

"standard" and "minmax" scaling are the case of two knots. "mixed" standardizes the approximately
normal columns, whose ramps would mostly fit noise, and is "piecewise" for the others.

Departure: neither paper has the ramps, and TabNet learns an embedding of each category.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn
from torch.nn import functional as F

from xnn_lib.tables.change_points import find_change_points
from xnn_lib.tables.columns import Column
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.training.devices import limit_to_one_thread

SCALINGS = ("piecewise", "mixed", "standard", "minmax")
KNOT_QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
MAX_CHANGE_POINTS = 24  # per column; each adds two knots
NORMALITY_TOLERANCE = 0.3  # max distance of a quantile from the normal's, in standard deviations
MAX_SAMPLE_ROWS = 100_000  # from which the knots and the scaling are learned
MISSING_CODE = -1  # the position of a missing category
ONE_HOT_STOP = 2  # a one-hot input rises to 1 at its code, and is 0 again at the next code


class Batch(NamedTuple):
    x: Tensor  # (rows, positions)
    y: Tensor  # (rows,) of class indices or regression targets
    weights: Tensor  # (rows,)


class ColumnEncoding(NamedTuple):
    """A categorical column has only `codes`; a numeric column has the other fields."""

    codes: Sequence[int] = ()
    knots: Sequence[float] = ()
    imputed_value: float = 0.0
    has_missing: bool = False

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if "codes" in state:
            return cls(codes=state["codes"])
        return cls(knots=state["knots"], imputed_value=state["fill"], has_missing=state["gaps"])

    def to_state(self) -> dict[str, Any]:
        """Return the fields under their keys in the saved format."""
        if self.codes:
            return {"codes": self.codes}
        return {"knots": self.knots, "fill": self.imputed_value, "gaps": self.has_missing}


class Encoder(nn.Module):
    """Maps (rows, positions) to (rows, width) inputs. With p the position that input i reads,

        input_i = (clip(min(p - start_i, stop_i - (p - start_i)), 0, 1) - center_i) · scale_i

    Args:
        column_states: Each column's `ColumnEncoding`, in the saved format.

    Attributes:
        position_indices: (width,) the position that each input reads.
        column_indices: (width,) the column that each input belongs to.
        start: (width, 1). An input rises from 0 to 1 as p goes from start to start + 1.
        stop: (width, 1). It is 0 again once p is this far past start: never, for a number.
    """

    def __init__(self, column_states: dict[str, dict[str, Any]]) -> None:
        super().__init__()
        self.column_states = column_states
        self.encodings = {
            name: ColumnEncoding.from_state(state) for name, state in column_states.items()
        }
        inputs: list[tuple[int, int, int, float]] = []  # (position, column, start, stop)
        position = 0
        for column, encoding in enumerate(self.encodings.values()):
            if encoding.codes:
                inputs += [(position, column, code - 1, ONE_HOT_STOP) for code in encoding.codes]
            else:
                n_ramps = max(len(encoding.knots) - 1, 1)
                inputs += [(position, column, start, np.inf) for start in range(n_ramps)]
            if encoding.has_missing:  # the missing-value indicator
                position += 1
                inputs.append((position, column, 0, np.inf))
            position += 1
        self.n_columns = len(self.encodings)
        self.n_positions = position
        self.width = len(inputs)
        self.is_affine = all(len(encoding.knots) == 2 for encoding in self.encodings.values())
        position_indices, column_indices, starts, stops = zip(*inputs)
        self.position_indices = nn.Buffer(torch.tensor(position_indices), persistent=False)
        self.column_indices = nn.Buffer(torch.tensor(column_indices), persistent=False)
        self.start = nn.Buffer(torch.Tensor(starts).view(-1, 1), persistent=False)
        self.stop = nn.Buffer(torch.Tensor(stops).view(-1, 1), persistent=False)
        self.center = nn.Buffer(torch.zeros(self.width, 1))
        self.scale = nn.Buffer(torch.ones(self.width, 1))

    @classmethod
    @limit_to_one_thread()
    def from_rows(cls, columns: Sequence[Column], rows: LabeledRows, scaling: str) -> "Encoder":
        """Learn each column's encoding, and each input's center and scale."""
        rows = rows.sample_rows(MAX_SAMPLE_ROWS, seed=0)
        targets = rows.target_matrix if scaling in ("piecewise", "mixed") else None
        column_states = {}
        for column in columns:
            encoding = _infer_encoding(column, rows.values[column.name], targets, scaling)
            column_states[column.name] = encoding.to_state()
        encoder = cls(column_states)
        if scaling == "minmax":
            return encoder
        batches = map(encoder, encoder.compute_positions(rows.values).split(4096))
        sums = sum(torch.stack([inputs.sum(0), inputs.square().sum(0)]) for inputs in batches)
        mean, mean_square = torch.as_tensor(sums / len(rows))  # (width,) each
        encoder.center[:, 0] = mean
        if scaling != "piecewise":  # standardize each number that has a single input
            should_standardize = encoder.is_numeric & (encoder.count_sibling_inputs() == 1)
            standard_deviation = (mean_square - mean**2).clamp(min=1e-8).sqrt()
            encoder.scale[:, 0] = torch.where(should_standardize, 1 / standard_deviation, 1.0)
        return encoder

    @property
    def is_numeric(self) -> Tensor:
        """(width,) whether each input is a ramp or a missing-value indicator, and not one-hot."""
        return self.stop[:, 0] > ONE_HOT_STOP

    def count_sibling_inputs(self) -> Tensor:
        """Return (width,): for each input, the number of inputs that read its position."""
        return torch.bincount(self.position_indices)[self.position_indices]

    def compute_positions(self, values: Mapping[str, np.ndarray]) -> Tensor:
        """Convert the columns that `Schema` parsed to (rows, positions); impute missing values."""
        n_rows = len(next(iter(values.values())))
        positions = np.zeros((self.n_positions, n_rows), np.float32)
        output_rows = iter(positions)
        for name, encoding in self.encodings.items():
            column = values[name]
            is_missing = np.isnan(column)
            if encoding.codes:
                next(output_rows)[:] = np.where(is_missing, MISSING_CODE, column)
                continue
            if is_missing.any():
                column = np.where(is_missing, encoding.imputed_value, column)
            next(output_rows)[:] = np.interp(column, encoding.knots, np.arange(len(encoding.knots)))
            if encoding.has_missing:
                next(output_rows)[:] = is_missing
        return torch.from_numpy(positions).T

    def make_batch(self, rows: LabeledRows) -> Batch:
        """Return all of `rows` as one batch, on the encoder's device."""
        x = self.compute_positions(rows.values).contiguous()
        y = torch.tensor(rows.y, dtype=torch.int64 if rows.n_classes else torch.float32)
        weights = torch.tensor(rows.weights, dtype=torch.float32)
        return Batch(*(tensor.to(self.start.device) for tensor in (x, y, weights)))

    def sample_smooth_weights(self, n_outputs: int) -> Tensor:
        """Return random (n_outputs, width) weights under which a column's ramps share one slope."""
        slopes, one_hot_weights = torch.randn(2, n_outputs, self.width, device=self.start.device)
        slopes = slopes[:, self.position_indices] * (3 / self.count_sibling_inputs()).clamp(max=1)
        return torch.where(self.is_numeric, slopes, one_hot_weights) / (3 * self.n_columns) ** 0.5

    def apply_mask(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Multiply (width, rows) inputs by a (columns, rows) mask, each by its column's entry."""
        if len(mask) == self.width:
            return inputs * mask
        # Not index_select: on a GPU its backward pass is not deterministic.
        return F.embedding(self.column_indices, mask).mul_(inputs)

    def forward(self, positions: Tensor) -> Tensor:
        # Transposed, so that each input is a copy of one contiguous row: (positions, rows).
        x = positions.T.to(self.start.dtype, copy=True, memory_format=torch.contiguous_format)
        if not self.is_affine:
            x = x.index_select(0, self.position_indices).sub_(self.start)  # (width, rows)
            x = torch.minimum(x, self.stop - x, out=x).clamp_(0, 1)
        return x.sub_(self.center).mul_(self.scale).T  # (rows, width)


def _infer_encoding(
    column: Column, values: np.ndarray, targets: np.ndarray | None, scaling: str
) -> ColumnEncoding:
    """Encode only what occurs in `values`: any other input would keep its random weights."""
    is_missing = np.isnan(values)
    if column.kind == "category":
        codes = np.unique(np.where(is_missing, MISSING_CODE, values))
        return ColumnEncoding(codes=codes.astype(int).tolist())
    observed = np.zeros(1) if is_missing.all() else np.sort(values[~is_missing])
    knots = observed[[0, -1]]
    if targets is not None:
        quantiles = observed[(np.array(KNOT_QUANTILES) * len(observed)).astype(int)]
        deviations = np.abs(quantiles - observed.mean() - observed.std() * ndtri(KNOT_QUANTILES))
        if scaling == "piecewise" or deviations.max() > NORMALITY_TOLERANCE * observed.std():
            change_points = find_change_points(values, targets, MAX_CHANGE_POINTS).ravel()
            knots = np.concatenate([knots, quantiles, change_points])
    return ColumnEncoding(
        knots=np.unique(knots).tolist(),
        imputed_value=float(observed[len(observed) // 2]),  # the median
        has_missing=bool(is_missing.any()),
    )
