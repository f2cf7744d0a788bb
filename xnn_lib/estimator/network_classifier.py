"""The base classes of the PyTorch networks, and of the classifiers that predict with them."""

import copy
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from xnn_lib.estimator.model_file import State
from xnn_lib.estimator.table_model import TableClassifier
from xnn_lib.training import PREDICT_BATCH_ROWS, in_chunks
from xnn_lib.training.devices import seed_torch, select_device
from xnn_lib.training.encoder import Encoder

MAX_CPU_PREDICT_ROWS = 500  # up to this, the CPU is faster than copying the network to a GPU
GPU_BATCH_WIDTH = 2048  # with fewer encoded inputs than this, a GPU gets proportionally more rows


class Network(nn.Module):
    """A module that returns logits of shape (rows, classes).

    Attributes:
        encoder (Encoder): Converts parsed columns to the network's inputs.
        architecture (dataclass): The layer sizes. Its field names are keys of the model file.
    """

    predict_batch_rows = PREDICT_BATCH_ROWS

    def __init__(self, encoder: Encoder, architecture: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.architecture = architecture

    def serialize_architecture(self) -> State:
        return asdict(self.architecture)

    def get_saved_tensors(self) -> dict[str, Any]:
        """Return the tensors under their names in the model file, in nested dicts and lists."""
        raise NotImplementedError


class NetworkClassifier(TableClassifier):
    """Base class of the network classifiers. A subclass implements `_fit` and `_build_network`.

    Attributes:
        network_ (Network): Stored on the CPU, so that it can be saved and loaded anywhere, and in
            float64, so that a row has the same scores alone as in a batch.
        history_ (DataFrame): The losses of each epoch.
    """

    def _build_network(self, encoder: Encoder, state: State) -> Network:
        """Return the untrained network that the saved `state` describes, to receive its tensors."""
        raise NotImplementedError

    def _encode_inputs(self, values: dict[str, np.ndarray]) -> list[Tensor]:
        return [self.network_.encoder.compute_positions(values)]

    def _run_network(self, method_name: str, values: dict[str, np.ndarray]) -> np.ndarray:
        """Call a method of the network on the parsed columns `values`, in batches of rows."""
        network = self.network_
        device = select_device(self.device)
        inputs = self._encode_inputs(values)
        batch_size = network.predict_batch_rows
        if device.type != "cpu" and len(inputs[0]) > MAX_CPU_PREDICT_ROWS:
            network = copy.deepcopy(network).to(device)
            inputs = [tensor.to(device) for tensor in inputs]
            batch_size *= int(np.clip(GPU_BATCH_WIDTH // network.encoder.width, 1, 16))
        return in_chunks(getattr(network, method_name), *inputs, size=batch_size).cpu().numpy()

    def _compute_scores(self, X: Any) -> np.ndarray:
        logits = self._run_network("forward", self._parse_table(X))
        return np.diff(logits) if logits.shape[1] == 2 else logits

    def _build_state(self) -> State:
        tensors = _collect_tensors(self.network_)
        return super()._build_state() | {
            "encoder": self.network_.encoder.column_states,
            "architecture": self.network_.serialize_architecture(),
            "tensors": {name: tensor.contiguous().numpy() for name, tensor in tensors.items()},
            "history": self.history_,
        }

    def _restore_state(self, state: State) -> None:
        super()._restore_state(state)
        with seed_torch(0, torch.device("cpu")):  # initialization must not advance the global RNG
            network = self._build_network(Encoder(state["encoder"]), state)
        self.network_: Any = network.double().eval()
        for name, tensor in _collect_tensors(network).items():
            tensor.copy_(torch.from_numpy(state["tensors"][name]))
        self.history_: pd.DataFrame = state["history"]


def get_linear_tensors(layer: Any) -> dict[str, Tensor]:
    return {"weight": layer.weight} | ({} if layer.bias is None else {"bias": layer.bias})


def _collect_tensors(network: Network) -> dict[str, Tensor]:
    """Return detached views of all saved tensors, by dotted names such as `predictor.0.weight`."""
    scaling = {"centre": network.encoder.center, "scale": network.encoder.scale}
    return dict(_flatten_tensors({"encoder": scaling, **network.get_saved_tensors()}))


def _flatten_tensors(container: Any, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    for key, item in container.items() if isinstance(container, dict) else enumerate(container):
        if isinstance(item, Tensor):
            yield f"{prefix}{key}", item.detach()
        else:
            yield from _flatten_tensors(item, f"{prefix}{key}.")
