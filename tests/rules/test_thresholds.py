import numpy as np
import pytest

from xnn_lib.rules.thresholds import FINE_QUANTILE_COUNT, find_candidate_thresholds
from xnn_lib.tables.columns import Column
from xnn_lib.tables.rounding import find_round_threshold

DAY = 86_400


@pytest.mark.parametrize(
    "low, high, expected",
    [
        (28.3, 31.9, 30),
        (33, 38, 35),
        (37, 38, 37),
        (-2, 3, 0),
        (-7.7, -7.1, -7.5),
        (7298, 7430, 7400),
        (1.2e-10, 3e-10, 2e-10),
        (1e9 + 1, 1e9 + 2, 1e9 + 1),
    ],
)
def test_round_threshold_is_simplest_number(low, high, expected):
    assert find_round_threshold(low, high) == expected


def test_round_threshold_is_inside_interval():
    rng = np.random.default_rng(0)
    for low in rng.normal(size=500) * 10.0 ** rng.integers(-30, 30, 500):
        for high in (np.nextafter(low, np.inf), low + abs(low) * rng.random()):
            assert low <= find_round_threshold(low, high) < high


@pytest.mark.parametrize("low, high, expected", [(20, 40, 31), (300, 400, 365)])
def test_round_threshold_of_date_starts_month_or_year(low, high, expected):
    assert find_round_threshold(low * DAY, high * DAY, "date") == expected * DAY


@pytest.fixture(scope="module")
def zero_inflated():
    """A heavy-tailed column that is half zeros, and its thresholds."""
    rng = np.random.default_rng(0)
    x = np.where(rng.random(50_000) < 0.5, 0, rng.standard_cauchy(50_000))
    targets = np.sin(x * 9)[:, None]
    return x, find_candidate_thresholds(
        [Column("x", "number")], {"x": x}, targets, FINE_QUANTILE_COUNT
    )["x"]


def test_thresholds_give_ordered_bins_that_fit_in_byte(zero_inflated):
    _, thresholds = zero_inflated
    assert 150 < len(thresholds) < 250
    assert (np.diff(thresholds) > 0).all()


def test_thresholds_isolate_frequent_value(zero_inflated):
    x, thresholds = zero_inflated
    assert 0 in thresholds
    assert (x[(x > thresholds[thresholds < 0].max()) & (x <= 0)] == 0).all()
