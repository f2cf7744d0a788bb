"""Download a dataset from its origin, and convert it to the layout of the local files."""

import re
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pandas as pd
import sklearn.datasets

from xnn_lib.datasets.catalog import SOURCES

URL_TEMPLATES = {
    "openml": "https://www.openml.org/api/v1/json/data/{}",
    "uci": "https://archive.ics.uci.edu/static/public/{}/data.csv",
    "sklearn": "https://ndownloader.figshare.com/",  # the host of scikit-learn's datasets
}
TIMEOUT_SECONDS = 4
ADULT_TRAINING_ROW_COUNT = 32_561


def download_dataset(name: str) -> pd.DataFrame:
    """Return the dataset as strings, with the catalog's names; or raise OSError or ValueError."""
    source = SOURCES[name]
    X, y = _fetch_dataset(*source.origin.split(":"))
    if source.is_matched_by_position:
        X = X.set_axis(source.columns, axis=1)
    aliases = {column: column for column in source.columns} | source.column_aliases
    catalog_names = {_normalize_name(alias): column for alias, column in aliases.items()}
    frame = X.rename(columns=lambda column: catalog_names.get(_normalize_name(column), column))
    if missing := [column for column in source.columns if column not in frame]:
        raise ValueError(f"the download lacks the columns {missing}")

    frame = frame.assign(**{source.target: y})
    if name == "adult-full":  # OpenML puts UCI's test rows first
        frame = frame.iloc[np.roll(np.arange(len(frame)), ADULT_TRAINING_ROW_COUNT)]
    if name == "churn":  # OpenML's copy was shuffled by sample(frac=1, random_state=42)
        frame = frame.iloc[np.argsort(np.random.RandomState(42).permutation(len(frame)))]
    if name == "higgs":  # its last row is truncated
        frame = frame.dropna()
    return frame.apply(_convert_to_strings).replace({source.target: source.label_aliases})


def _fetch_dataset(site: str, key: str) -> tuple[pd.DataFrame, pd.Series]:
    url = URL_TEMPLATES[site].format(key)
    if site == "uci":
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            frame = pd.read_csv(response)
        return frame.iloc[:, :-1], frame.iloc[:, -1]
    # scikit-learn's fetchers have no timeout, so first check that the site responds at all.
    with suppress(HTTPError):
        urlopen(url, timeout=TIMEOUT_SECONDS).close()
    if site == "openml":
        return sklearn.datasets.fetch_openml(data_id=int(key), as_frame=True, return_X_y=True)
    return getattr(sklearn.datasets, key)(as_frame=True, return_X_y=True)


def _normalize_name(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _convert_to_strings(values: pd.Series) -> pd.Series:
    """Also remove the quotes left from ARFF, and the ".0" of integers stored as floats."""
    strings = values.astype("string").str.strip("' ")
    integer_strings = strings.str.removesuffix(".0")
    return strings if integer_strings.str.contains(".", regex=False).any() else integer_strings
