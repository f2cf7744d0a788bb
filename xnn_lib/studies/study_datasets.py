"""Load a study's dataset by name: a real or synthetic one, a subset of one, or a user's file."""

import hashlib
import json
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from xnn_lib.datasets import load_dataset, load_groups
from xnn_lib.datasets.deliveries import make_deliveries
from xnn_lib.datasets.poker import make_poker_hands
from xnn_lib.datasets.r_datasets import R_DATASETS, load_r_dataset
from xnn_lib.datasets.synthetic import SYNTHETIC_DATASETS, make_clusters, make_synthetic
from xnn_lib.report.data_preparation import prepare_data
from xnn_lib.report.holdout import make_holdout
from xnn_lib.report.report_options import ReportOptions

SYNTHETIC_ROW_COUNT = 20_000
DERIVED_REGRESSIONS = {  # name: (classification dataset, the column that becomes the target)
    "adult-age": ("adult:10000", "age"),
    "covertype-elevation": ("covertype:10000", "Elevation"),
}
REGRESSION_DATASETS = ("california-housing", *DERIVED_REGRESSIONS)


class StudyDataset(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    is_regression: bool = False
    groups: pd.Series | None = None


def get_paper_preset(dataset: str) -> str:
    """Return the name of the XNNTab paper's hyperparameter preset to use for `dataset`."""
    return "churn" if get_source_name(dataset) == "churn" else "adult"


def get_source_name(dataset: str) -> str:
    """Return the name of the real dataset that `dataset` is a subset or a simulation of."""
    return dataset.split(":")[0].removesuffix("-dealt")


def name_file_dataset(path: str, target: str) -> str:
    """Encode a file's path and target column as a dataset name."""
    return json.dumps([path, target])


@cache
def load_study_dataset(name: str) -> StudyDataset:
    """Load a dataset. The suffix `:numeric` selects its numeric columns, and `:<n>` n rows."""
    if name.startswith("["):  # from name_file_dataset
        return _load_file(*json.loads(name))
    if ":" in name:
        parent_name, suffix = name.rsplit(":", 1)
        parent = load_study_dataset(parent_name)
        if suffix == "numeric":
            return parent._replace(X=parent.X.select_dtypes("number"))
        row_indices = np.random.default_rng(0).permutation(len(parent.X))[: int(suffix)]
        return parent._replace(X=parent.X.iloc[row_indices], y=parent.y.iloc[row_indices])
    if name in SYNTHETIC_DATASETS:
        return StudyDataset(*make_synthetic(name, SYNTHETIC_ROW_COUNT))
    if name in R_DATASETS:
        return StudyDataset(*load_r_dataset(name), R_DATASETS[name].is_regression)
    if name in ("deliveries-cause", "deliveries-late"):
        X, cause = make_deliveries()
        return StudyDataset(X, cause if name == "deliveries-cause" else cause != "on time")
    if name == "clusters":
        return StudyDataset(*make_clusters())
    if name == "poker-dealt":
        return StudyDataset(*make_poker_hands())
    if name in DERIVED_REGRESSIONS:  # the class label becomes an input
        parent_name, target = DERIVED_REGRESSIONS[name]
        parent = load_study_dataset(parent_name)
        X = parent.X.assign(**{str(parent.y.name): parent.y.astype(str)})
        return StudyDataset(X.drop(columns=target), X[target], is_regression=True)
    return StudyDataset(*load_dataset(name), name in REGRESSION_DATASETS, load_groups(name))


def _load_file(path: str, target: str) -> StudyDataset:
    """Prepare a file as for a report: drop identifiers, and put linked rows in one group."""
    data = prepare_data(path, ReportOptions(target))
    dates = data.X.select_dtypes("datetime")
    converted = {name: values.rank(pct=True) for name, values in dates.items()}
    for name, values in data.X.items():
        if name in data.categorical_columns or values.dtype.kind == "b":
            converted[name] = values.map(str, na_action="ignore")
    groups = pd.Series(make_holdout(data).groups)
    return StudyDataset(data.X.assign(**converted), data.y, not data.is_classification, groups)


@cache
def hash_dataset(name: str) -> str:
    """Return a digest of the dataset's contents."""
    dataset = load_study_dataset(name)
    csv_text = dataset.X.assign(target=dataset.y).to_csv(index=False, lineterminator="\n")
    return hashlib.sha256(csv_text.encode("utf-8")).hexdigest()[:16]
