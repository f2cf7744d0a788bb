"""Baseline networks: an MLP and TabTransformer on our training loop, and pytorch-tabnet."""

import contextlib
import io
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from xnn_lib.studies import spaces
from xnn_lib.studies.splits import Split
from xnn_lib.studies.trainer_registry import FitResult
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.schema import Schema
from xnn_lib.training import Schedule, Trainer, in_chunks, prediction_loss
from xnn_lib.training.devices import seed_torch, select_device, use_fast_matmul
from xnn_lib.training.encoder import Encoder

MAX_RECORDED_TOKENS = 20  # with more, the attention matrix is not recorded
EMBEDDINGS_PER_COLUMN = 256


def _make_mlp(n_in: int, n_out: int, first: int, second: int, dropout: float = 0.0) -> nn.Module:
    """Make an MLP whose two hidden layers have the widths `first` and `second`."""
    layers = [nn.Linear(n_in, first), nn.ReLU(), nn.Dropout(dropout), nn.Linear(first, second)]
    return nn.Sequential(*layers, nn.ReLU(), nn.Linear(second, n_out))


class TabTransformer(nn.Module):
    """Huang et al. 2020: self-attention over categorical columns, then an MLP with numeric ones.

    A binary numeric column counts as categorical. Binary columns whose names differ only in their
    trailing digits, as Covertype's 40 soil types do, are a one-hot encoding, and share one token.
    `spread` is the standard deviation of the initial embeddings.
    """

    def __init__(
        self,
        encoder: Encoder,
        positions: Tensor,
        n_classes: int,
        width: int,
        depth: int,
        heads: int,
        spread: float = 1.0,
        **head_widths: int,
    ) -> None:
        super().__init__()
        is_binary = ((positions == 0) | (positions == 1)).all(dim=0)
        sources = encoder.position_indices  # the position that each encoder output reads
        is_categorical = (encoder.stop[:, 0] == 2) | is_binary[sources]
        self.encoder = encoder
        self.categorical_indices = nn.Buffer(sources[is_categorical].unique())
        self.numeric_indices = nn.Buffer((~is_categorical).nonzero()[:, 0])
        column_by_source = dict(zip(sources.tolist(), encoder.column_indices.tolist()))
        stems = []  # the token name of each categorical position
        for source in self.categorical_indices.tolist():
            name, state = list(encoder.column_states.items())[column_by_source[source]]
            stems.append(name if "codes" in state else name.rstrip("0123456789"))
        self.token_names = list(dict.fromkeys(stems))
        token_indices = torch.tensor([self.token_names.index(stem) for stem in stems]).long()
        self.token_indices = nn.Buffer(token_indices)
        self.token_scales = nn.Buffer(token_indices.bincount()[:, None].sqrt())
        # The offsets start at 1 because a missing value has the code -1.
        self.embedding_offsets = nn.Buffer(1 + EMBEDDINGS_PER_COLUMN * torch.arange(len(stems)))
        self.embedding = nn.Embedding(EMBEDDINGS_PER_COLUMN * len(stems), width)
        nn.init.normal_(self.embedding.weight, std=spread)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 2 * width, dropout=0.0, batch_first=True)
            for _ in range(depth if self.token_names else 0)
        )
        head_input_width = width * len(self.token_names) + len(self.numeric_indices)
        self.head = _make_mlp(head_input_width, n_classes, **head_widths)

    def compute_tokens(self, positions: Tensor) -> Tensor:
        """Return embeddings of shape (rows, tokens, width)."""
        codes = positions[:, self.categorical_indices].long()
        embeddings = self.embedding(codes + self.embedding_offsets)
        tokens = embeddings.new_zeros(len(embeddings), len(self.token_names), embeddings.shape[2])
        return tokens.index_add(1, self.token_indices, embeddings) / self.token_scales

    def forward(self, positions: Tensor) -> Tensor:
        tokens = self.compute_tokens(positions)
        for layer in self.layers:
            tokens = layer(tokens)
        numeric_inputs = self.encoder(positions).T[self.numeric_indices].T
        return self.head(torch.cat([tokens.flatten(1), numeric_inputs], dim=1))

    def summarize_attention(self, positions: Tensor) -> dict[str, Any]:
        """Return the first layer's attention weights, averaged over heads and rows.

        `peak` is the largest weight that a token assigns, averaged over tokens, heads and rows.
        """
        if not self.token_names:
            return {}
        tokens = self.compute_tokens(positions)
        attention = self.layers[0].get_submodule("self_attn")
        weights = attention(tokens, tokens, tokens, average_attn_weights=False)[1].detach().double()
        summary = {"columns": self.token_names, "peak": round(weights.amax(-1).mean().item(), 4)}
        if len(self.token_names) <= MAX_RECORDED_TOKENS:
            summary["weights"] = weights.mean(dim=(0, 1)).round(decimals=3).tolist()
        return {"attention": summary}


def train_tuned_black_box(
    split: Split, seed: int, model: str, trials: int, epochs: int
) -> FitResult:
    """Tune an "MLP" or a "TabTransformer" in `SPACES`, for InterpreTabNet's Table 1."""
    fit = partial(_train_network, model, epochs)
    return spaces.tune_hyperparameters(split, seed, model, trials, fit, epochs)


def train_transformer_variant(split: Split, seed: int, epochs: int, **overrides: Any) -> FitResult:
    """Train the first trial of TabTransformer's search, with some hyperparameters overridden."""
    params = spaces.get_first_candidate("TabTransformer", split) | overrides
    return _train_network("TabTransformer", epochs, split, seed, budget_fraction=1, **params)


def _train_network(
    model: str, epochs: int, split: Split, seed: int, budget_fraction: float, **params: Any
) -> FitResult:
    device = select_device("auto")
    schema = Schema.learn(split.X_train)
    train_rows, val_rows = (
        LabeledRows(schema.parse_table(X), y, np.ones(len(y)), split.n_classes)
        for X, y in [(split.X_train, split.y_train), (split.X_val, split.y_val)]
    )
    options = spaces.get_training_parameters(split, epochs, budget_fraction)
    options |= {key: params.pop(key) for key in ("learning_rate", "weight_decay")}
    encoder = Encoder.from_rows(schema.used, train_rows, options.pop("scaling")).to(device)
    train, val = encoder.make_batch(train_rows), encoder.make_batch(val_rows)

    def encode(X: pd.DataFrame) -> Tensor:
        return encoder.compute_positions(schema.parse_table(X)).to(device)

    def batch_loss(_: Tensor, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        return prediction_loss(network(x), y, weights)

    def validation_loss() -> Tensor:
        return prediction_loss(in_chunks(network, val.x), val.y, val.weights)

    def predict(X: pd.DataFrame) -> np.ndarray:
        return in_chunks(network, encode(X)).softmax(dim=1).cpu().numpy()

    with seed_torch(seed, device), use_fast_matmul():
        network: Any
        if model == "MLP":
            mlp = _make_mlp(encoder.width, split.n_classes, **params)
            network = nn.Sequential(encoder, mlp)
        else:
            network = TabTransformer(encoder, train.x, split.n_classes, **params)
        schedule = Schedule(**options, has_cosine_decay=True)
        Trainer(network.to(device), batch_loss, train, validation_loss, schedule).fit()
    if model == "MLP":
        return FitResult(predict)
    return FitResult(predict, lambda: network.summarize_attention(encode(split.X_test[:500])))


def train_pytorch_tabnet(
    split: Split,
    seed: int,
    epochs: int | None = None,
    batch_size: int = 1024,
    callbacks: Sequence[Any] = (),
    **params: Any,
) -> FitResult:
    """Train pytorch-tabnet, from the `peers` extra, for `epochs` or else with early stopping."""
    from pytorch_tabnet.tab_model import TabNetClassifier

    numeric = split.X_train.select_dtypes("number")
    medians = numeric.median()
    standard_deviations = numeric.std().replace(0, 1)
    categorical = split.X_train.select_dtypes(exclude="number")
    levels = {name: pd.Index(categorical[name].dropna().unique().tolist()) for name in categorical}

    def encode(X: pd.DataFrame) -> np.ndarray:
        scaled = ((X[numeric.columns] - medians) / standard_deviations).fillna(0)
        codes = [categories.get_indexer(X[name]) + 1 for name, categories in levels.items()]
        return np.column_stack([*codes, scaled]).astype(np.float32)

    params["cat_idxs"] = list(range(len(levels)))
    params["cat_dims"] = [len(categories) + 1 for categories in levels.values()]
    params["device_name"] = select_device("auto").type
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        model = TabNetClassifier(seed=seed, verbose=0, **params)
        model.fit(
            encode(split.X_train), split.y_train, [(encode(split.X_val), split.y_val)],
            max_epochs=epochs or 100, patience=0 if epochs else 10, compute_importance=False,
            batch_size=batch_size, callbacks=list(callbacks),
            drop_last=len(split.y_train) >= batch_size,  # or it would drop its only batch
        )  # fmt: skip
    model.batch_size = 1024  # it also predicts in batches, and small ones would slow it unfairly
    return FitResult(lambda X: model.predict_proba(encode(X)))
