"""Thread counts are limited in the calling thread, and never changed for any other."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from xnn_lib import TabNetClassifier
from xnn_lib.errors import InputError
from xnn_lib.training import Trainer, in_chunks
from xnn_lib.training.devices import limit_to_one_thread

THREAD_COUNT = 3
TIMEOUT_SECONDS = 60


@pytest.fixture(autouse=True)
def set_thread_count():
    previous_count = torch.get_num_threads()
    torch.set_num_threads(THREAD_COUNT)
    with threadpool_limits(2, "blas"):
        yield
    torch.set_num_threads(previous_count)


def call_in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def get_mkl_thread_count():
    return int(re.search(r"mkl_get_max_threads\(\) : (\d+)", torch.__config__.parallel_info())[1])


def get_thread_counts():
    """Return the thread counts of torch and of BLAS."""
    blas_counts = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return torch.get_num_threads(), max(blas_counts, default=1)


def test_one_thread_limits_new_thread():
    assert call_in_new_thread(limit_to_one_thread()(torch.get_num_threads)) == 1


@pytest.mark.skipif(
    sys.platform != "linux" or not torch.backends.mkl.is_available(), reason="needs MKL on Linux"
)
def test_one_thread_limits_mkl_temporarily():
    counts = [limit_to_one_thread()(get_mkl_thread_count)(), get_mkl_thread_count()]
    assert counts == [1, THREAD_COUNT]


def test_one_thread_restores_count_after_exception():
    with pytest.raises(ZeroDivisionError), limit_to_one_thread():
        raise ZeroDivisionError
    assert torch.get_num_threads() == THREAD_COUNT


def test_in_chunks_runs_single_threaded_workers_in_parallel():
    barrier = threading.Barrier(THREAD_COUNT, timeout=TIMEOUT_SECONDS)
    counts = set()

    def compute_double(x):
        counts.add(torch.get_num_threads())
        if x[0]:  # the first chunk is computed before the workers start
            barrier.wait()
        return 2 * x

    assert in_chunks(compute_double, torch.arange(7), size=2).tolist() == [0, 2, 4, 6, 8, 10, 12]
    assert counts == {1}
    assert torch.get_num_threads() == THREAD_COUNT


def test_overlapping_predictions_keep_default_count():
    """The second call starts inside the first, and ends after it."""
    second_started = threading.Event()
    first_ended = threading.Event()
    futures = []

    def wait_for_first(x):
        second_started.set()
        first_ended.wait(TIMEOUT_SECONDS)
        return x

    def start_second(x):
        futures.append(pool.submit(in_chunks, wait_for_first, x))
        second_started.wait(TIMEOUT_SECONDS)
        return x

    with ThreadPoolExecutor(1) as pool:
        in_chunks(start_second, torch.ones(1))
        first_ended.set()
        futures[0].result()
        worker_count = pool.submit(torch.get_num_threads).result()
    counts = [torch.get_num_threads(), worker_count, call_in_new_thread(torch.get_num_threads)]
    assert counts == [THREAD_COUNT] * 3


def test_thread_started_during_fit_gets_default_count(monkeypatch):
    counts = []

    def record_count(trainer):
        counts.append(call_in_new_thread(torch.get_num_threads))

    monkeypatch.setattr(Trainer, "epoch_callbacks", [record_count])
    X = np.random.default_rng(0).normal(size=(100, 3))
    TabNetClassifier(max_epochs=1).fit(X, X[:, 0] > 0)
    assert counts == [THREAD_COUNT]


def test_fit_in_new_thread_keeps_count_of_that_thread():
    def get_count_after_fit():
        X = np.random.default_rng(0).normal(size=(100, 3))
        TabNetClassifier(max_epochs=1).fit(X, X[:, 0] > 0)
        return torch.get_num_threads()

    assert call_in_new_thread(get_count_after_fit) == THREAD_COUNT


def test_fit_limits_threads_temporarily(make_brief_classifier, make_customers, monkeypatch):
    X, y, _ = make_customers(200)
    initial_counts = get_thread_counts()
    counts_in_fit = set()
    monkeypatch.setattr(
        Trainer, "epoch_callbacks", [lambda _: counts_in_fit.add(get_thread_counts())]
    )
    make_brief_classifier().fit(X, y).predict(X.iloc[np.arange(9000) % 200])
    assert counts_in_fit == {(1, 1)}
    assert get_thread_counts() == initial_counts


def test_failed_fit_restores_thread_counts(make_classifier, make_customers):
    expected = get_thread_counts()
    with pytest.raises(InputError):
        make_classifier(device="invalid").fit(*make_customers(200)[:2])
    assert get_thread_counts() == expected


def test_concurrent_fits_are_isolated(make_brief_classifier, make_customers):
    X, y, _ = make_customers(200)
    initial_counts = get_thread_counts()

    def compute_probabilities(seed):
        return make_brief_classifier(random_state=seed).fit(X, y).predict_proba(X)

    with ThreadPoolExecutor(2) as pool:
        _, actual = pool.map(compute_probabilities, [0, 1])
    np.testing.assert_array_equal(actual, compute_probabilities(1))
    assert get_thread_counts() == initial_counts
