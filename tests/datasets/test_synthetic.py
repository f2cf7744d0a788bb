import numpy as np
import pytest

from xnn_lib.datasets.synthetic import find_relevant_columns, make_synthetic


def test_make_synthetic_switches_function_on_x11():
    X, y = make_synthetic("syn4", 20_000)
    has_large_product = X["x1"] * X["x2"] > 2
    assert y[has_large_product & (X["x11"] < 0)].mean() < 0.12
    assert y[has_large_product & (X["x11"] >= 0)].mean() > 0.45


@pytest.mark.parametrize("x11, expected", [(-1, [0, 1, 10]), (1, [2, 3, 4, 5, 10])])
def test_find_relevant_columns_switches_on_x11(x11, expected):
    X = make_synthetic("syn4", 1)[0].assign(x11=x11)
    assert np.flatnonzero(find_relevant_columns("syn4", X)[0]).tolist() == expected
