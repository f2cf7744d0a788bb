"""The training, validation and test splits that every model of a study shares."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from xnn_lib.datasets.synthetic import SYNTHETIC_DATASETS
from xnn_lib.studies.study_datasets import load_study_dataset
from xnn_lib.tables.labeled_rows import assign_folds

N_FOLDS = 5
N_SEEDS = 3  # consecutive seeds that share their validation rows, and so one search
VALIDATION_FRACTION = 0.1875  # of a training fold, which gives the XNNTab paper's 65/15/20


@dataclass(frozen=True)
class Split:
    dataset: str
    X_train: pd.DataFrame
    y_train: np.ndarray  # class indices, or regression targets
    X_val: pd.DataFrame
    y_val: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    n_classes: int  # 0 for regression
    groups: np.ndarray | None = None  # of the `train_val` rows

    @property
    def train_val(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Training and validation rows together, for a model that takes no validation set."""
        return pd.concat([self.X_train, self.X_val]), np.concatenate([self.y_train, self.y_val])

    def fit_network(self, model: Any) -> Any:
        """Fit one of the library's networks, with early stopping on the validation rows."""
        return model.fit(self.X_train, self.y_train, X_val=self.X_val, y_val=self.y_val)


def make_split(dataset: str, fold: int | None, seed: int) -> Split:
    """Make one of the XNNTab paper's five folds or, for `fold=None`, InterpreTabNet's 80/10/10."""
    X, target, is_regression, group_series = load_study_dataset(dataset)
    y = target.to_numpy(float) if is_regression else pd.factorize(target, sort=True)[0]
    groups = None if group_series is None else group_series[X.index].to_numpy()
    if dataset in SYNTHETIC_DATASETS:  # half of the rows are test rows, as in the INVASE paper
        test_start = len(y) // 2
        train, val, test = np.split(np.arange(len(y)), [test_start * 9 // 10, test_start])
    elif fold is None:  # consecutive seeds test on different tenths, and validate on the same one
        tenths = assign_folds(y, 10, seed // N_SEEDS, groups)
        train, val, test = _to_indices(is_val=tenths == N_SEEDS, is_test=tenths == seed % N_SEEDS)
    elif groups is not None:  # of twenty parts, four are for testing and three for validation
        parts = assign_folds(y, 20, seed, groups)
        parts = np.where(parts < 0, 19, (parts - 4 * fold) % 20)  # part -1 is always for training
        train, val, test = _to_indices(is_val=np.isin(parts, [4, 5, 6]), is_test=parts < 4)
    else:
        splitter_class = KFold if is_regression else StratifiedKFold
        splitter = splitter_class(N_FOLDS, shuffle=True, random_state=seed)
        train_val, test = list(splitter.split(X, y))[fold]
        strata = None if is_regression else y[train_val]
        train, val = train_test_split(
            train_val, test_size=VALIDATION_FRACTION, stratify=strata, random_state=seed
        )
    return Split(
        dataset, X.iloc[train], y[train], X.iloc[val], y[val], X.iloc[test], y[test],
        n_classes=0 if is_regression else int(y.max()) + 1,
        groups=None if groups is None else groups[np.concatenate([train, val])],
    )  # fmt: skip


def _to_indices(is_val: np.ndarray, is_test: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the training, validation and test rows."""
    return [np.flatnonzero(mask) for mask in (~is_val & ~is_test, is_val, is_test)]


def make_search_split(dataset: str, seed: int) -> Split:
    """Make the split for a search that `N_SEEDS` seeds share, without any of their test rows.

    Its own test rows are the validation rows.
    """
    first_seed = seed - seed % N_SEEDS
    first, *others = (make_split(dataset, None, first_seed + i) for i in range(N_SEEDS))
    is_test = first.X_train.index.isin(np.concatenate([other.X_test.index for other in others]))
    training_rows = {"X_train": first.X_train[~is_test], "y_train": first.y_train[~is_test]}
    return replace(first, **training_rows, X_test=first.X_val, y_test=first.y_val, groups=None)
