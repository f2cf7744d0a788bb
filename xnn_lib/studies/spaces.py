"""Our hyperparameter spaces for InterpreTabNet's Table 1, and a resumable random search.

Departure: they start from the paper's Table 5, with λ and r_M on our scale, and larger trees.
"""

import hashlib
import json
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterSampler

from xnn_lib.atomic_writes import lock_path, write_atomically
from xnn_lib.publishing.paths import compute_library_digest, get_build_directory
from xnn_lib.studies.splits import N_SEEDS, Split, make_search_split
from xnn_lib.studies.study_datasets import hash_dataset
from xnn_lib.studies.trainer_registry import FitResult

MAX_SMALL_TRAINING_ROWS = 200_000  # above this, models are wider and trials are shorter
SHORT_TRIAL_BUDGET_FRACTION = 1 / 3  # of the epochs or of the trees
Space = dict[str, list[Any]]
FitFunction = Callable[..., FitResult]  # (split, seed, budget_fraction, **hyperparameters)


def _make_spaces(common: Space, small: Space, large: Space) -> dict[str, Space]:
    return {"small": common | small, "large": common | large}


_SAMPLING_SPACE: Space = {"subsample": [0.9, 0.8], "colsample_bytree": [0.9, 0.8]}
_BOOSTER_SPACE: Space = _SAMPLING_SPACE | {"min_child_weight": [1, 2, 3]}
_WEIGHT_DECAY_SPACE: Space = {"weight_decay": [0.1, 0.3, 0.01]}
# TabNet and InterpreTabNet sample from the same architectures.
_SMALL_TABNET: Space = _WEIGHT_DECAY_SPACE | {
    "width": [16, 32],
    "n_steps": [4, 3, 5],
    "gamma": [1.2, 1.5, 1.0, 2.0],
    "learning_rate": [0.02, 0.01, 0.025],
}
_LARGE_TABNET: Space = {
    "weight_decay": [0.02],
    "width": [64],
    "n_steps": [4, 3],
    "gamma": [1.2, 1.5],
    "learning_rate": [0.02],
}
SPACES = {
    # No trial disables the noise or the regularizer, so that one model tests both claims.
    "InterpreTabNet": _make_spaces(
        {"temperature": [0.5], "max_divergence": [4.5]},
        _SMALL_TABNET | {"r_m": [100, 1000], "noise": [0.1, 0.3]},
        _LARGE_TABNET | {"r_m": [100], "noise": [0.1], "beta": [1, 30]},
    ),
    "TabNet": _make_spaces({"sparsity": [1e-3, 1e-4, 1e-2]}, _SMALL_TABNET, _LARGE_TABNET),
    "TabTransformer": _make_spaces(
        {"heads": [2, 4], "learning_rate": [0.003, 0.01, 0.001], **_WEIGHT_DECAY_SPACE},
        {"depth": [1, 2], "width": [16, 32], "first": [128], "second": [64]},
        {"depth": [1, 2], "width": [16, 32], "first": [512, 256], "second": [256]},
    ),
    "MLP": _make_spaces(
        {"learning_rate": [0.005, 0.01, 0.002]} | _WEIGHT_DECAY_SPACE,
        {"first": [64, 128, 256], "second": [32, 64], "dropout": [0.0, 0.2]},
        {"first": [512, 1024], "second": [256, 512]},
    ),
    "XGBoost": _make_spaces(
        _BOOSTER_SPACE,
        {"max_depth": [4, 3, 5, 6], "learning_rate": [0.1, 0.05, 0.2]},
        {"max_depth": [10, 12, 14], "learning_rate": [0.2, 0.3]},
    ),
    "LightGBM": _make_spaces(
        _BOOSTER_SPACE | {"reg_lambda": [5.0, 1.0]},
        {"num_leaves": [20, 8, 30, 40], "learning_rate": [0.1, 0.05, 0.2]},
        {"num_leaves": [255, 127, 511], "learning_rate": [0.1, 0.2]},
    ),
}


def _is_large(split: Split) -> bool:
    return len(split.y_train) > MAX_SMALL_TRAINING_ROWS


def get_training_parameters(split: Split, epochs: int, budget_fraction: float) -> dict[str, Any]:
    """Return the parameters that all the networks of Table 1 have in common."""
    batch_size = 1024 if _is_large(split) else 512
    max_epochs = math.ceil(epochs * budget_fraction)
    return {"scaling": "mixed", "batch_size": batch_size, "max_epochs": max_epochs, "patience": 8}


def get_trial_budget_fraction(split: Split) -> float:
    return SHORT_TRIAL_BUDGET_FRACTION if _is_large(split) else 1


def _get_space(model_name: str, split: Split) -> Space:
    return SPACES[model_name]["large" if _is_large(split) else "small"]


def get_first_candidate(model_name: str, split: Split) -> dict[str, Any]:
    """Return the first trial's hyperparameters: the first listed value of each."""
    return {name: values[0] for name, values in _get_space(model_name, split).items()}


def tune_hyperparameters(
    split: Split, seed: int, model_name: str, trial_count: int, fit: FitFunction, epochs: int = 0
) -> FitResult:
    """Search for the hyperparameters with the best validation accuracy, and refit with them.

    `N_SEEDS` seeds share one search. Each trial's score is cached on disk, so the search runs once
    and resumes after an interruption. `epochs` is used only in the cache key.
    """
    search_index = seed // N_SEEDS
    first = get_first_candidate(model_name, split)
    sampled = ParameterSampler(
        _get_space(model_name, split), trial_count, random_state=search_index
    )
    candidates = [first, *(candidate for candidate in sampled if candidate != first)][:trial_count]
    cache_key = model_name, candidates, epochs, search_index, hash_dataset(split.dataset)
    key_digest = hashlib.sha256(f"{cache_key}{compute_library_digest()}".encode()).hexdigest()[:16]
    cache_path = get_build_directory() / "searches" / f"{key_digest}.json"
    budget_fraction = get_trial_budget_fraction(split)
    with lock_path(cache_path):
        scores = json.loads(cache_path.read_text(encoding="utf-8")) if cache_path.exists() else []
        for candidate in candidates[len(scores) :]:
            search_split = make_search_split(split.dataset, seed)
            trial = fit(search_split, search_index * N_SEEDS, budget_fraction, **candidate)
            scores.append(_score_trial(trial, search_split))
            with write_atomically(cache_path) as temporary_path:
                temporary_path.write_text(json.dumps(scores), encoding="utf-8")
    best_candidate = candidates[int(np.argmax(scores))]
    start = time.thread_time()
    result = fit(split, seed, 1, **best_candidate)
    details = {"chosen": best_candidate, "validation_accuracy": np.round(scores, 4).tolist()}
    details["fit_seconds"] = round(time.thread_time() - start, 2)
    return FitResult(result.predict, lambda: details | result.get_details(), result.explain)


def _score_trial(trial: FitResult, split: Split) -> float:
    """Return the validation accuracy, with ties broken by the true class's mean probability."""
    assert trial.predict
    probabilities = trial.predict(split.X_val)
    accuracy = np.mean(probabilities.argmax(axis=1) == split.y_val)
    confidence = probabilities[np.arange(len(probabilities)), split.y_val].mean()
    return float(accuracy + 1e-6 * confidence)
