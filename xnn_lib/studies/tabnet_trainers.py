"""Trainers for the mask networks. `model` is "TabNet" or "InterpreTabNet"."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xnn_lib.datasets.synthetic import SYNTHETIC_DATASETS, find_relevant_columns
from xnn_lib.explanations.masks import compute_discovery_rates, find_shown_columns, mask_measures
from xnn_lib.studies import spaces
from xnn_lib.studies.auditing import audit_explanations
from xnn_lib.studies.jobs import to_json_columns
from xnn_lib.studies.splits import Split
from xnn_lib.studies.trainer_registry import FitResult
from xnn_lib.tabnet.classifiers import InterpreTabNetClassifier, TabNetClassifier

NETWORK_CLASSES = {"TabNet": TabNetClassifier, "InterpreTabNet": InterpreTabNetClassifier}
MAX_MEASURED_ROWS = 5_000
MAX_RECORDED_MASK_ROWS = 50


def train_mask_network(
    split: Split, seed: int, model: str, pictures: bool = False, **params: Any
) -> FitResult:
    """Train a network. With `pictures`, record its mean masks, and some rows' masks in percent."""
    if "width" in params:
        params["n_d"] = params["n_a"] = params.pop("width")
    network = split.fit_network(NETWORK_CLASSES[model](random_state=seed, **params))

    def get_details() -> dict[str, Any]:
        X = split.X_test.sample(min(len(split.X_test), MAX_MEASURED_ROWS), random_state=0)
        details = mask_measures(network, X).round(4).to_dict()
        if params.get("r_m") == "search":
            search = to_json_columns(network.search_)
            details |= {"r_m": network.r_m_, "trials": len(network.search_), "search": search}
        if split.dataset in SYNTHETIC_DATASETS:
            is_relevant = find_relevant_columns(split.dataset, X)
            details |= compute_discovery_rates(network.masks(X), is_relevant).round(4).to_dict()
        if pictures:
            details["salience"] = to_json_columns(network.salience_.round(3))
            percentages = 100 * network.masks(X[:MAX_RECORDED_MASK_ROWS])
            details["masks"] = percentages.round().astype(int).tolist()
        return details

    return FitResult(network.predict_proba, get_details, network.masks)


def _train_table_1_network(
    model: str, epochs: int, split: Split, seed: int, budget_fraction: float, **params: Any
) -> FitResult:
    """Train with the layers, encoding and schedule that both models have in Table 1."""
    common = spaces.get_training_parameters(split, epochs, budget_fraction)
    common |= {"n_shared": 1, "n_independent": 1}
    if model == "TabNet":
        common["cooling"] = True
    return train_mask_network(split, seed, model, **common, **params)


def train_tuned_mask_network(
    split: Split, seed: int, model: str, trials: int, epochs: int, pictures: bool
) -> FitResult:
    fit = partial(_train_table_1_network, model, epochs, pictures=pictures)
    return spaces.tune_hyperparameters(split, seed, model, trials, fit, epochs)


def train_mask_variant(
    split: Split, seed: int, model: str, epochs: int, **overrides: Any
) -> FitResult:
    """Train the first trial of Table 1's search, with some hyperparameters overridden."""
    params = spaces.get_first_candidate(model, split) | overrides
    budget_fraction = spaces.get_trial_budget_fraction(split)
    return _train_table_1_network(model, epochs, split, seed, budget_fraction, **params)


def audit_mask_network(split: Split, seed: int, state: int, model: str, **params: Any) -> FitResult:
    """Audit a network seeded by `state`. Its explanation names each column that any mask shows."""
    network = split.fit_network(NETWORK_CLASSES[model](random_state=state, **params))

    def sum_attention(X: pd.DataFrame) -> np.ndarray:
        masks = network.masks(X)
        step_weights = 1 - 1e-6 * np.arange(masks.shape[1])  # strict masks tie: the first step wins
        return find_shown_columns(masks) * (step_weights @ masks)

    return audit_explanations(split, network.predict_proba, sum_attention, is_thresholded=False)
