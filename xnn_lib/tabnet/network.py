"""The network that TabNet and InterpreTabNet share. They differ in how a step computes its mask."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from xnn_lib.estimator.network_classifier import Network, get_linear_tensors
from xnn_lib.tabnet.layers import FeatureTransformer, GhostBatchNorm, init_weights, sparsemax
from xnn_lib.training.encoder import Encoder

INITIAL_SHIFT_STD = 0.6  # the standard deviation of the attention logits' bias across columns


@dataclass(frozen=True)
class TabNetArchitecture:
    """The field names are keys of the saved format. `TabNetClassifier` documents them."""

    n_classes: int
    n_d: int  # N_d
    n_a: int  # N_a
    n_steps: int  # N_steps; K in InterpreTabNet
    gamma: float  # γ
    n_shared: int
    n_independent: int
    virtual_batch_size: int  # B_V
    temperature: float | None  # τ; None for sparsemax


class TabNetOutput(NamedTuple):
    logits: Tensor  # (rows, classes)
    masks: list[Tensor]  # M: a (columns, rows) for each step
    attention_logits: list[Tensor]  # z, with log P added for Gumbel-softmax; shaped like `masks`
    decisions: list[Tensor]  # ReLU(d): a (n_d, rows) for each step


class TabNet(Network):
    """Each step masks the inputs x, and transforms them into a decision d and the next state a.

    With the prior scale P = ∏ (γ - M) over the earlier steps, which falls for the columns used:

        z = norm(W a)
        M = sparsemax(P · z)                            in TabNet (temperature None)
        M = softmax((z + log P + noise · Gumbel) / τ)   in InterpreTabNet
        [d, a] = FeatureTransformer(M · x)
        logits = head(Σ ReLU(d))                        summed over the steps

    Departure: InterpreTabNet's encoder is conditioned on the label, and its masks are sampled.
    Ours never sees the label, and predicts with no noise, so that explanations are deterministic.
    """

    def __init__(self, encoder: Encoder, architecture: TabNetArchitecture) -> None:
        super().__init__(encoder, architecture)
        width = architecture.n_d + architecture.n_a
        n_steps = architecture.n_steps
        n_shared = architecture.n_shared
        virtual_batch_size = architecture.virtual_batch_size
        input_widths = [encoder.width] + [width] * (n_shared - 1)
        self.shared_weights = nn.ParameterList(init_weights(2 * width, n) for n in input_widths)
        self.transformers = nn.ModuleList(  # the first only computes the initial state
            FeatureTransformer(width, n_shared, architecture.n_independent, virtual_batch_size)
            for _ in range(n_steps + 1)
        )
        self.attention_weights = nn.ParameterList(
            init_weights(encoder.n_columns, architecture.n_a) for _ in range(n_steps)
        )
        # Departure: masks start nearly uniform, so that every column gets a gradient.
        self.attention_norms = nn.ModuleList(
            GhostBatchNorm(encoder.n_columns, virtual_batch_size, initial_scale=0.3)
            for _ in range(n_steps)
        )
        if architecture.temperature:
            # Departure: the steps' masks start different, or the r_M term would have no gradient.
            for norm in self.attention_norms:
                nn.init.normal_(norm.get_parameter("shift"), std=INITIAL_SHIFT_STD)
        # Departure: TabNet's head has no bias.
        self.head = nn.Linear(architecture.n_d, architecture.n_classes)

    def run_steps(self, positions: Tensor, noise_scale: Tensor | None = None) -> TabNetOutput:
        """Run the forward pass, and return each step's intermediate results with the logits."""
        n_d = self.architecture.n_d
        temperature = self.architecture.temperature
        shared_weights = list(self.shared_weights)
        initial_transformer, *transformers = self.transformers
        x = self.encoder(positions).T  # (width, rows)
        # The first state depends on the unmasked row, so a mask need not show all that was read.
        state = initial_transformer(x, shared_weights)[n_d:]  # a: (n_a, rows)
        prior_scale = None  # P: (columns, rows); None stands for all ones
        masks, attention_logits, decisions = [], [], []
        steps = zip(transformers, self.attention_weights, self.attention_norms)
        for transformer, attention_weight, attention_norm in steps:
            z = attention_norm(attention_weight, state)  # (columns, rows)
            if temperature is None:
                mask = sparsemax(z if prior_scale is None else prior_scale * z)
            else:
                # Departure: log P is added. A small P times a negative z would raise that logit.
                z = z if prior_scale is None else z + (prior_scale + 1e-7).log()
                noisy_z = z if noise_scale is None else z + noise_scale * _sample_gumbel(z)
                mask = (noisy_z / temperature).softmax(dim=0)
            relaxation = self.architecture.gamma - mask
            prior_scale = relaxation if prior_scale is None else prior_scale * relaxation
            features = transformer(self.encoder.apply_mask(x, mask), shared_weights)
            decision, state = features.split([n_d, self.architecture.n_a])
            masks.append(mask)
            attention_logits.append(z)
            decisions.append(decision.relu())
        decision_sum = sum(decisions[1:], decisions[0])  # (n_d, rows)
        logits = torch.addmm(self.head.bias[:, None], self.head.weight, decision_sum).T
        return TabNetOutput(logits, masks, attention_logits, decisions)

    def forward(self, positions: Tensor) -> Tensor:
        return self.run_steps(positions).logits

    def compute_masks(self, positions: Tensor) -> Tensor:
        """Return the masks, as (rows, steps, columns)."""
        return torch.stack(self.run_steps(positions).masks).permute(2, 0, 1)

    def compute_importances(self, positions: Tensor) -> Tensor:
        """Return (rows, columns): Σ η · M over the steps, where η sums a step's decision."""
        output = self.run_steps(positions)
        step_weights = torch.stack(output.decisions).sum(dim=1, keepdim=True)  # (steps, 1, rows)
        return (torch.stack(output.masks) * step_weights).sum(dim=0).T

    def calibrate_norms(self, positions: Tensor) -> None:
        """Set the statistics of every batch norm layer from these rows."""
        norms = [module for module in self.modules() if isinstance(module, GhostBatchNorm)]
        for norm in norms:
            norm.is_calibrating = True
        self.run_steps(positions)
        for norm in norms:
            norm.is_calibrating = False

    def get_saved_tensors(self) -> dict[str, Any]:
        return {
            "shared": self.shared_weights,
            "transformers": [
                {"weights": transformer.weights, "norms": _get_norm_tensors(transformer.norms)}
                for transformer in self.transformers
            ],
            "attend": self.attention_weights,
            "attend_norms": _get_norm_tensors(self.attention_norms),
            "head": get_linear_tensors(self.head),
        }


def _get_norm_tensors(norms: Any) -> list[dict[str, Tensor]]:
    return [
        {"scale": norm.scale, "shift": norm.shift, "mean": norm.mean, "variance": norm.variance}
        for norm in norms
    ]


def _sample_gumbel(like: Tensor) -> Tensor:
    """Return -log(-log U) for uniform U, with the shape and device of `like`."""
    return torch.rand_like(like).clamp_(min=1e-20).log_().neg_().log_().neg_()
