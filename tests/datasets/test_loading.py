"""Loading the named datasets. Every download is a mock."""

import os
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest

from xnn_lib.datasets import SOURCES, download, load_dataset, loading
from xnn_lib.errors import InputError

requires_data = pytest.mark.skipif("XNN_DATA_DIR" not in os.environ, reason="needs XNN_DATA_DIR")


@pytest.fixture
def cache_directory(monkeypatch, tmp_path):
    """An empty cache, and no network."""

    def raise_network_error(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(loading, "_get_cache_directory", lambda: tmp_path)
    monkeypatch.setattr(download, "urlopen", raise_network_error)
    return tmp_path


@pytest.fixture
def no_local_files(cache_directory, monkeypatch):
    monkeypatch.delenv("XNN_DATA_DIR", raising=False)


def mock_download(monkeypatch, X, y):
    monkeypatch.delenv("XNN_DATA_DIR", raising=False)
    response = (X.reset_index(drop=True), y.reset_index(drop=True))
    monkeypatch.setattr(download, "_fetch_dataset", lambda *_: response)


def test_load_dataset_reads_adult_offline(cache_directory):
    X, y = load_dataset("adult")
    assert X.shape == (32_561, 14)
    assert y.value_counts().to_dict() == {"<=50K": 24_720, ">50K": 7_841}
    assert X["workclass"].isna().sum() == 1836


def test_failed_download_names_file_location(cache_directory, no_local_files):
    with pytest.raises(InputError, match="churn.csv.gz.*XNN_DATA_DIR") as error:
        load_dataset("churn")
    assert str(cache_directory) in str(error.value)


def test_failed_download_leaves_cache_empty(cache_directory, no_local_files):
    with pytest.raises(InputError):
        load_dataset("churn")
    assert list(cache_directory.iterdir()) == []


@pytest.mark.parametrize("name", ["covertype", "mushroom", "poker"])
def test_download_sets_timeout(name, no_local_files, monkeypatch):
    def raise_timeout(url, timeout):
        raise TimeoutError(f"timed out after {timeout} s")

    monkeypatch.setattr(download, "urlopen", raise_timeout)
    with pytest.raises(InputError, match="timed out after 4 s"):
        load_dataset(name)


def test_load_dataset_suggests_closest_name():
    with pytest.raises(InputError, match="Did you mean 'mushroom'"):
        load_dataset("mushrom")


def test_download_restores_row_order_of_adult(cache_directory, monkeypatch):
    X, y = load_dataset("adult")
    indices = np.r_[np.arange(16_281)[::-1], np.arange(32_561)]  # substitutes for test rows first
    response_X = X.iloc[indices].astype({"age": float, "sex": "category"})
    mock_download(monkeypatch, response_X, y.iloc[indices])
    actual_X, actual_y = load_dataset("adult-full")
    pd.testing.assert_frame_equal(actual_X[:32_561], X)
    pd.testing.assert_series_equal(actual_y[:32_561], y)


@pytest.fixture
def shuffled_churn(cache_directory, monkeypatch):
    """A mock of OpenML's shuffled copy, in which every value is its row's original index."""
    frame = pd.DataFrame(dict.fromkeys([*SOURCES["churn"].columns, "churn"], range(10_000)))
    frame = frame.sample(frac=1, random_state=42)
    mock_download(monkeypatch, frame.iloc[:, :-1], frame["churn"])


def test_download_restores_row_order_of_churn(shuffled_churn):
    X, y = load_dataset("churn")
    assert X["Age"].tolist() == y.tolist() == list(range(10_000))


def test_load_dataset_caches_download(shuffled_churn, monkeypatch):
    _, expected = load_dataset("churn")
    monkeypatch.delattr(download, "_fetch_dataset")
    pd.testing.assert_series_equal(load_dataset("churn")[1], expected)


# For each dataset, a function that converts the local file's layout to that of its origin.
ORIGIN_LAYOUTS = {
    "churn": lambda X, y: (
        X.rename(
            columns={
                "CreditScore": "credit_score",
                "Geography": "country",
                "HasCrCard": "credit_card",
            }
        ),
        y.map({0: "No", 1: "Yes"}),
    ),
    "blastchar": lambda X, y: (
        X.assign(
            Contract="'" + X["Contract"] + "'",
            TotalCharges=X["TotalCharges"].astype(str).fillna("' '"),
        ),
        y,
    ),
    "mushroom": lambda X, y: (X.rename(columns={"bruises": "bruises%3F"}).astype("category"), y),
    "covertype": lambda X, y: (X.astype(float).set_axis(range(54), axis=1).add_prefix("c"), y),
    "poker": lambda X, y: (X.astype(int), y),
    "higgs": lambda X, y: (X, y.astype(str).astype("category")),
    "diabetes": lambda X, y: (X.astype({"race": "category"}), y),
}


@requires_data
@pytest.mark.parametrize("name", ORIGIN_LAYOUTS)
def test_download_equals_local_file(name, cache_directory, monkeypatch):
    X, y = (data.sample(3000, random_state=0).reset_index(drop=True) for data in load_dataset(name))
    response = ORIGIN_LAYOUTS[name](X, y)
    if name == "churn":
        response = [data.sample(frac=1, random_state=42) for data in response]
    mock_download(monkeypatch, *response)
    actual_X, actual_y = load_dataset(name)
    pd.testing.assert_frame_equal(actual_X, X, check_categorical=False)
    pd.testing.assert_series_equal(actual_y, y)


@requires_data
def test_installed_adult_is_prefix_of_full_adult():
    pd.testing.assert_frame_equal(load_dataset("adult-full")[0][:32_561], load_dataset("adult")[0])


def test_load_dataset_rejects_file_without_required_columns(cache_directory, monkeypatch):
    monkeypatch.setenv("XNN_DATA_DIR", str(cache_directory))
    (cache_directory / "poker.csv").write_text("a,b\n1,2\n", encoding="utf-8")
    with pytest.raises(InputError, match="lacks the columns"):
        load_dataset("poker")
