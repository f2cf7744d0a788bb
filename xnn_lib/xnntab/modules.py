"""XNNTab's torch modules: the MLP, the sparse autoencoder and the network that folds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from xnn_lib.estimator.network_classifier import Network, get_linear_tensors
from xnn_lib.training.encoder import Encoder


class EnsembleLinear(nn.Module):
    """One linear layer for each member of an ensemble, applied in a single call."""

    def __init__(self, n_members: int, n_inputs: int, n_outputs: int, bias: bool = True) -> None:
        super().__init__()
        bound = n_inputs**-0.5  # as nn.Linear is initialized
        initial_weight = torch.empty(n_members, n_inputs, n_outputs).uniform_(-bound, bound)
        initial_bias = torch.empty(n_members, 1, n_outputs).uniform_(-bound, bound)
        self.weight = nn.Parameter(initial_weight)
        self.bias = nn.Parameter(initial_bias) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        """Map (members, inputs, rows), or a shared (inputs, rows), to (members, outputs, rows).

        Rows come last because they are many: a matrix product is fastest along its last dimension.
        """
        if x.ndim == 2:  # one large product
            output = (self.weight.mT.flatten(0, 1) @ x).unflatten(0, (len(self.weight), -1))
        else:
            output = torch.bmm(self.weight.mT, x)
        return output if self.bias is None else output + self.bias.mT


class MLP(nn.Module):
    """The black-box model of section 3.1, as an ensemble of `n_members` networks:

        h = g(x)        the body
        logits = W h    the head, or decision layer

    Departure: the paper has one member, and no bias in W. With more members, h is the concatenation
    of their last hidden layers and the logits are their mean, which is still linear in h.
    """

    def __init__(
        self,
        n_inputs: int,
        widths: Sequence[int],
        n_outputs: int,
        dropout: Sequence[float] | float,
        n_members: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        dropout_rates = np.broadcast_to(dropout, len(widths)).tolist()
        for input_width, width, rate in zip([n_inputs, *widths], widths, dropout_rates):
            linear = EnsembleLinear(n_members, input_width, width)
            layers += [linear, nn.ReLU(inplace=True), nn.Dropout(rate) if rate else nn.Identity()]
        self.body = nn.Sequential(*layers)
        self.head = EnsembleLinear(n_members, widths[-1], n_outputs, bias)

    def forward(self, x: Tensor) -> Tensor:
        """Map a shared (rows, inputs), or (members, rows, inputs), to (members, rows, outputs)."""
        return self.head(self.body(x.mT)).mT

    def compute_hidden(self, x: Tensor) -> Tensor:
        return self.body(x.T).flatten(0, 1).T  # h: (rows, members * widths[-1])

    @property
    def first_layer_weights(self) -> Tensor:
        return self.get_parameter("body.0.weight")  # (members, inputs, widths[0])

    def copy_decision_layer(self) -> nn.Linear:
        """Return a copy of W that maps h to the members' mean logits."""
        n_members, width, n_outputs = self.head.weight.shape
        layer = nn.Linear(n_members * width, n_outputs, self.head.bias is not None)
        layer.weight.data = (self.head.weight.data.flatten(0, 1).T / n_members).contiguous()
        if self.head.bias is not None:
            layer.bias.data = self.head.bias.data.mean(dim=(0, 1))
        return layer


class SparseAutoencoder(nn.Module):
    """The dictionary: an autoencoder with tied weights M, whose rows have unit length.

        c = ReLU(M h + b)   the activations of the dictionary features
        ĥ = Mᵀ c            the reconstruction (Huben et al. 2023)

    Departure: with `top_k`, all but the k largest activations of a row are set to zero (Gao et al.
    2024). And `center`, zero in the paper, is subtracted from h and added to ĥ.
    """

    def __init__(self, hidden_width: int, n_features: int, top_k: int | None = None) -> None:
        super().__init__()
        self.directions = nn.Parameter(F.normalize(torch.randn(n_features, hidden_width)))
        self.bias = nn.Parameter(torch.zeros(n_features))  # b
        self.center = nn.Buffer(torch.zeros(hidden_width))
        self.top_k = top_k

    def init_from_hidden(self, h: Tensor) -> None:
        """Center on the mean of `h`, and point each direction at a random row.

        Without centering, the mean would become a feature that is always active.
        """
        self.center.copy_(h.mean(dim=0))
        samples = h[torch.randint(len(h), self.bias.shape, device=h.device)] - self.center
        self.directions.data = F.normalize(F.normalize(samples) + 0.1 * self.directions.data)

    @property
    def M(self) -> Tensor:
        return F.normalize(self.directions)  # (features, hidden width)

    def encode(self, h: Tensor, gate: Tensor | None = None) -> Tensor:
        """Return c, as (rows, features). It is zero wherever the boolean `gate` is false."""
        c = F.linear(h - self.center, self.M, self.bias).relu()
        if gate is not None:
            c = c * gate
        if self.top_k is None or self.top_k >= c.shape[1]:
            return c
        top_values, top_indices = c.topk(self.top_k, sorted=False)
        return torch.zeros_like(c).scatter(1, top_indices, top_values)

    def decode(self, c: Tensor) -> Tensor:
        return c @ self.M + self.center  # ĥ: (rows, hidden width)

    def forward(self, h: Tensor) -> Tensor:
        return self.decode(self.encode(h))


@dataclass(frozen=True)
class XNNTabArchitecture:
    """The field names are keys of the saved format. `XNNTabClassifier` documents them."""

    n_classes: int
    widths: Sequence[int]
    members: int
    bias: bool
    n_features: int  # in the dictionary
    top_k: int | None
    strict: bool = False


class FoldedNetwork(Network):
    """The final model, in which the decoder and the decision layer are one linear map:

        logits = W' c + baseline,   W' = W Mᵀ

    A strict network's methods take a `gate` of (rows, features): whether each label's rule holds.
    """

    def __init__(self, encoder: Encoder, architecture: XNNTabArchitecture) -> None:
        super().__init__(encoder, architecture)
        widths = architecture.widths
        n_classes = architecture.n_classes
        n_members = architecture.members
        n_features = architecture.n_features
        self.mlp = MLP(encoder.width, widths, n_classes, 0.0, n_members, architecture.bias)
        self.dictionary = SparseAutoencoder(n_members * widths[-1], n_features, architecture.top_k)
        self.weights = nn.Buffer(torch.zeros(n_classes, n_features))  # W'
        self.baseline = nn.Buffer(torch.zeros(n_classes))  # stays zero with the paper's presets

    @torch.no_grad()
    def fold_decision_layer(self, W: nn.Linear) -> None:
        self.weights.copy_(W.weight @ self.dictionary.M.T)
        self.baseline.copy_(W(self.dictionary.center))

    def compute_hidden(self, positions: Tensor, _gate: Tensor | None = None) -> Tensor:
        return self.mlp.compute_hidden(self.encoder(positions))

    def compute_activations(self, positions: Tensor, gate: Tensor | None = None) -> Tensor:
        return self.dictionary.encode(self.compute_hidden(positions), gate)

    def forward(self, positions: Tensor, gate: Tensor | None = None) -> Tensor:
        return F.linear(self.compute_activations(positions, gate), self.weights, self.baseline)

    def get_saved_tensors(self) -> dict[str, Any]:
        layers = [layer for layer in self.mlp.body if isinstance(layer, EnsembleLinear)]
        head = get_linear_tensors(self.mlp.head)
        parameters = {"directions": self.dictionary.directions, "bias": self.dictionary.bias}
        return {
            "mlp": {"layers": [get_linear_tensors(layer) for layer in layers], "head": head},
            "dictionary": parameters | {"centre": self.dictionary.center},
            "weights": self.weights,
            "baseline": self.baseline,
        }
