import warnings

import pytest
import torch

from xnn_lib import XNNRulesClassifier
from xnn_lib.errors import InputError
from xnn_lib.training import devices
from xnn_lib.training.devices import find_gpu_error, seed_torch, select_device


@pytest.fixture(params=["driver is too old", "no kernel image"])
def gpu_error(request, monkeypatch):
    """Mock PyTorch with an old driver, or with an old GPU. Yield the expected error text."""
    original_ones = torch.ones

    def is_available():
        warnings.warn("The NVIDIA driver on your system is too old", stacklevel=1)
        return request.param == "no kernel image"

    def make_ones(*size, device=None, **options):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")
        return original_ones(*size, device=device, **options)

    monkeypatch.delenv("XNN_DEVICE", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch, "ones", make_ones)
    find_gpu_error.cache_clear()
    yield request.param
    find_gpu_error.cache_clear()


def test_auto_device_skips_unusable_gpu_without_warning(gpu_error):
    with warnings.catch_warnings(action="error"):
        assert select_device("auto").type == "cpu"


def test_fit_succeeds_with_unusable_gpu(gpu_error, make_customers):
    X, y, _ = make_customers(300)
    assert XNNRulesClassifier(max_rules=5).fit(X, y).score(X, y) > 0.7


def test_cuda_device_reports_gpu_error(gpu_error):
    with pytest.raises(InputError, match=gpu_error):
        select_device("cuda")


@pytest.mark.parametrize("device, expected", [("auto", "cpu"), ("cuda", "cuda")])
def test_device_environment_variable_applies_only_to_auto(device, expected, monkeypatch):
    monkeypatch.setattr(devices, "find_gpu_error", lambda name: None)
    monkeypatch.setenv("XNN_DEVICE", "cpu")
    assert select_device(device).type == expected


def test_unknown_device_error_lists_options():
    with pytest.raises(InputError, match="'auto', 'cpu' or 'cuda'"):
        select_device("gpu")


def test_out_of_memory_error_names_batch_size():
    with pytest.raises(InputError, match="batch_size"), seed_torch(0, torch.device("cpu")):
        raise torch.OutOfMemoryError
