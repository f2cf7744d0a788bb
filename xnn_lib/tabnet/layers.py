"""TabNet's layers.

Tensors are (features, rows) here, the transpose of the usual layout: a virtual batch, each half of
a gated linear unit and a softmax over columns are then all contiguous.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

NORM_EPSILON = 1e-5


def init_weights(n_outputs: int, n_inputs: int) -> nn.Parameter:
    """Return an (n_outputs, n_inputs) matrix with He initialization."""
    return nn.Parameter(torch.randn(n_outputs, n_inputs) * math.sqrt(2 / n_inputs))


class GhostBatchNorm(nn.Module):
    """A linear map followed by ghost batch normalization. With z = W x,

        output = scale · (z - mean) / √(variance + ε) + shift

    In training, each `virtual_batch_size` rows have their own mean and variance.

    Departure: no running averages are kept. While `is_calibrating`, one pass without noise sets the
    statistics; in prediction they are folded into the linear map.
    """

    def __init__(self, width: int, virtual_batch_size: int, initial_scale: float = 1.0) -> None:
        super().__init__()
        self.virtual_batch_size = virtual_batch_size
        self.is_calibrating = False
        self.scale = nn.Parameter(torch.full((width, 1), initial_scale))
        self.shift = nn.Parameter(torch.zeros(width, 1))
        self.mean = nn.Buffer(torch.zeros(width, 1))
        self.variance = nn.Buffer(torch.ones(width, 1))

    def forward(self, weight: Tensor, x: Tensor) -> Tensor:
        """Map (inputs, rows) to (width, rows), given a (width, inputs) `weight`."""
        if self.training:
            z = weight @ x
            n_virtual_batches, remainder = divmod(z.shape[1], self.virtual_batch_size)
            if remainder:
                n_virtual_batches = 1
            # With a channel for each feature and virtual batch, this is one group_norm call.
            scale = self.scale.expand(-1, n_virtual_batches).flatten()
            shift = self.shift.expand(-1, n_virtual_batches).flatten()
            channels = z.view(1, len(scale), -1)
            return torch.group_norm(channels, len(scale), scale, shift, NORM_EPSILON).view_as(z)
        if self.is_calibrating:
            z = weight @ x
            self.mean.copy_(z.mean(dim=1, keepdim=True))
            self.variance.copy_((z - self.mean).square().mean(dim=1, keepdim=True))
        scale = self.scale * (self.variance + NORM_EPSILON).rsqrt()
        return torch.addmm(self.shift - self.mean * scale, weight * scale, x)


class FeatureTransformer(nn.Module):
    """Gated linear units, each after the first with a residual connection:

        x ← √0.5 · (x + GLU(norm(W x)))

    The first `n_shared` layers use weights that all steps share. Every layer has its own norm.
    """

    def __init__(
        self, width: int, n_shared: int, n_independent: int, virtual_batch_size: int
    ) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            init_weights(2 * width, width) for _ in range(n_independent)
        )
        self.norms = nn.ModuleList(
            GhostBatchNorm(2 * width, virtual_batch_size) for _ in range(n_shared + n_independent)
        )

    def forward(self, x: Tensor, shared_weights: list[Tensor]) -> Tensor:
        for depth, (weight, norm) in enumerate(zip([*shared_weights, *self.weights], self.norms)):
            gated = F.glu(norm(weight, x), dim=0)  # (width, rows)
            x = gated if depth == 0 else gated.add_(x).mul_(math.sqrt(0.5))
        return x


def sparsemax(z: Tensor) -> Tensor:
    """Project logits onto the probability simplex, along the first dimension.

    The result is max(z - τ, 0), with the threshold τ at which it sums to 1 (Martins and Astudillo
    2016). Newton's method finds τ in a few iterations, with no sort.

    Args:
        z (Tensor): Logits, of shape (columns,) or (columns, rows).

    Returns:
        Tensor: Of the same shape. It is non-negative, and sums to 1 over the first dimension.
    """
    with torch.no_grad():  # finds only the support; single precision is twice as fast
        shifted = (z - z.amax(dim=0)).float()
        tau = torch.full_like(shifted[0], -1)
        support = torch.empty_like(shifted)  # 1 where the result is positive, else 0
        previous_total = None
        for _ in range(16 if z.is_cuda else len(z)):
            support_size = torch.gt(shifted, tau, out=support).sum(dim=0)
            if not z.is_cuda:  # on a GPU, the convergence test would force a synchronization
                total = support_size.sum(dtype=torch.float64).item()
                if total == previous_total:
                    break
                previous_total = total
            tau = torch.maximum(tau, (support.mul_(shifted).sum(dim=0) - 1) / support_size)
        support = torch.gt(shifted, tau, out=support).to(z.dtype)
    tau = ((z * support).sum(dim=0) - 1) / support.sum(dim=0)  # now with a gradient
    return (z - tau).relu_()
