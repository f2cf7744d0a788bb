"""Synthetic datasets. In Syn1 to Syn6 (Yoon et al. 2019) the relevant columns are known."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.datasets import make_classification

from xnn_lib.errors import InputError, suggest_choice

# The index of the function (f1, f2 or f3) that applies where x11 < 0, and where x11 >= 0.
SYNTHETIC_DATASETS = {
    "syn1": (0, 0),
    "syn2": (1, 1),
    "syn3": (2, 2),
    "syn4": (0, 1),
    "syn5": (0, 2),
    "syn6": (1, 2),
}
_FUNCTION_COLUMNS = (slice(0, 2), slice(2, 6), slice(6, 10))  # the inputs of f1, f2 and f3


def make_synthetic(
    name: str, n_rows: int = 10_000, seed: int = 0
) -> tuple[pd.DataFrame, pd.Series]:
    """Generate eleven standard normal inputs, and a target with P(y = 1) = 1 / (1 + exp f)."""
    if name not in SYNTHETIC_DATASETS:
        hint = suggest_choice(name, SYNTHETIC_DATASETS)
        raise InputError(f"There is no synthetic dataset {name!r}. {hint}")
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 11))
    f = [
        x[:, 0] * x[:, 1],
        (x[:, 2:6] ** 2).sum(axis=1) - 4,
        -10 * np.sin(0.2 * x[:, 6]) + np.abs(x[:, 7]) + x[:, 8] + np.exp(-x[:, 9]) - 2.4,
    ]
    function_indices = np.where(x[:, 10] < 0, *SYNTHETIC_DATASETS[name])
    y = rng.random(n_rows) < expit(-np.choose(function_indices, f))
    X = pd.DataFrame(x, columns=[f"x{j}" for j in range(1, 12)])
    return X, pd.Series(y.astype(int), name="y")


def find_relevant_columns(name: str, X: pd.DataFrame) -> np.ndarray:
    """Return a (rows, columns) boolean mask of the columns on which each row's target depends."""
    function_indices = np.where(X["x11"] < 0, *SYNTHETIC_DATASETS[name])
    is_relevant = np.zeros(X.shape, bool)
    for function_index, columns in enumerate(_FUNCTION_COLUMNS):
        is_relevant[function_indices == function_index, columns] = True
    is_relevant[:, 10] = len(set(SYNTHETIC_DATASETS[name])) > 1  # x11 selects the function
    return is_relevant


def make_clusters(n_rows: int = 15_000, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Generate six overlapping Gaussian clusters. Most columns interact, which tests masks."""
    options = {"n_informative": 8, "n_redundant": 1, "n_clusters_per_class": 3, "class_sep": 0.8}
    x, y = make_classification(n_rows, 10, **options, flip_y=0.1, random_state=seed)
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(1, 11)]), pd.Series(y, name="y")
