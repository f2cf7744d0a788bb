"""A fit works with each of torch's precision interfaces, and restores their settings."""

from contextlib import suppress
from operator import attrgetter

import numpy as np
import pytest
import torch

from xnn_lib import TabNetClassifier
from xnn_lib.training.devices import use_fast_matmul

HAS_ATTRIBUTES = hasattr(torch.backends, "fp32_precision")
needs_attributes = pytest.mark.skipif(not HAS_ATTRIBUTES, reason="needs torch 2.9 or later")
LEGACY = "float32_matmul_precision"
CONFIGURATIONS = [  # each is a sequence of assignments to torch.backends attributes, or to LEGACY
    {},
    {LEGACY: "high"},
    {LEGACY: "medium"},
    {"cuda.matmul.allow_tf32": True},
    {LEGACY: "medium", "cuda.matmul.allow_tf32": False},
    {"fp32_precision": "tf32"},
    {"fp32_precision": "ieee"},
    {"cudnn.fp32_precision": "tf32"},
    {"cuda.matmul.fp32_precision": "tf32"},
    {"mkldnn.matmul.fp32_precision": "bf16"},
    {LEGACY: "high", "cuda.matmul.fp32_precision": "ieee", "mkldnn.matmul.fp32_precision": "bf16"},
]
ATTRIBUTE_NAMES = sorted(
    {name for configuration in CONFIGURATIONS for name in configuration} - {LEGACY}
)


@pytest.fixture(autouse=True)
def reset_precision():
    yield
    torch.set_float32_matmul_precision("highest")
    if HAS_ATTRIBUTES:
        apply_settings({name: "none" for name in ATTRIBUTE_NAMES if "fp32" in name})


def apply_settings(configuration):
    for path, value in configuration.items():
        if "fp32" in path and not HAS_ATTRIBUTES:
            pytest.skip("needs torch 2.9 or later")
        if path == LEGACY:
            torch.set_float32_matmul_precision(value)
        else:
            parent, _, name = f"backends.{path}".rpartition(".")
            setattr(attrgetter(parent)(torch), name, value)


def read_settings():
    """Return every setting whose getter exists and does not raise."""
    settings = {}
    with suppress(RuntimeError):
        settings[LEGACY] = torch.get_float32_matmul_precision()
    for name in ATTRIBUTE_NAMES:
        with suppress(RuntimeError, AttributeError):
            settings[name] = attrgetter(name)(torch.backends)
    return settings


def compute_probabilities():
    X = np.random.default_rng(0).normal(size=(100, 3))
    return TabNetClassifier(max_epochs=1).fit(X, X[:, 0] > 0).predict_proba(X)


@pytest.mark.parametrize("configuration", CONFIGURATIONS, ids=str)
def test_fit_restores_precision_settings(configuration):
    apply_settings(configuration)
    expected = read_settings()
    compute_probabilities()
    assert read_settings() == expected


@pytest.mark.parametrize("configuration", CONFIGURATIONS[1:], ids=str)
def test_fit_is_independent_of_precision_settings(configuration):
    expected = compute_probabilities()
    apply_settings(configuration)
    np.testing.assert_array_equal(compute_probabilities(), expected)


@needs_attributes
@pytest.mark.parametrize("assigned, expected", [("none", "ieee"), ("tf32", "tf32")])
def test_fast_matmul_preserves_inheritance(assigned, expected):
    apply_settings({"fp32_precision": "tf32", "cuda.matmul.fp32_precision": assigned})
    with use_fast_matmul():
        pass
    torch.backends.fp32_precision = "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == expected


@needs_attributes
def test_fast_matmul_does_not_extend_scope_of_mkldnn_flags():
    with torch.backends.mkldnn.flags(True, None, None, "bf16"), use_fast_matmul():
        pass
    assert torch.backends.mkldnn.matmul.fp32_precision == "none"


def test_fast_matmul_restores_settings_after_exception():
    expected = read_settings()
    with pytest.raises(ZeroDivisionError), use_fast_matmul():
        raise ZeroDivisionError
    assert read_settings() == expected
