import numpy as np
import pytest
from scipy import stats

from xnn_lib.studies.verdicts import FAILED, HELD, INCONCLUSIVE, every, interval, most, tally

SAMPLE = [1, 2, 3]  # its interval is from -0.48 to 4.48


def test_interval_matches_students_t_interval():
    values = [0.3, -0.1, 0.8, 0.4]
    actual = interval([*values, np.nan])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (actual.low, actual.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("boundary, expected", [(-1, HELD), (0, INCONCLUSIVE), (5, FAILED)])
def test_above_compares_whole_interval(boundary, expected):
    assert interval(SAMPLE).above(boundary) == expected


@pytest.mark.parametrize("boundary, expected", [(-1, FAILED), (0, INCONCLUSIVE), (5, HELD)])
def test_below_compares_whole_interval(boundary, expected):
    assert interval(SAMPLE).below(boundary) == expected


@pytest.mark.parametrize(
    "low, high, expected", [(-1, 5, HELD), (0, 5, INCONCLUSIVE), (5, 6, FAILED)]
)
def test_within_compares_whole_interval(low, high, expected):
    assert interval(SAMPLE).within(low, high) == expected


def test_above_is_inconclusive_for_single_value():
    assert interval([99]).above(0) == INCONCLUSIVE


def test_above_fails_on_tie():
    assert interval([0, 0, 0]).above(0) == FAILED


def test_interval_formats_single_value_without_bounds():
    assert f"{interval([99]):.0f}" == "99 (one run)"


@pytest.mark.parametrize(
    "verdicts, expected",
    [([HELD, HELD], HELD), ([HELD, INCONCLUSIVE], INCONCLUSIVE), ([INCONCLUSIVE, FAILED], FAILED)],
)
def test_every_returns_worst_verdict(verdicts, expected):
    assert every(verdicts) == expected


@pytest.mark.parametrize(
    "verdicts, expected",
    [
        ([HELD, HELD, FAILED], HELD),
        ([HELD, INCONCLUSIVE, FAILED], INCONCLUSIVE),
        ([HELD, FAILED], FAILED),
    ],
)
def test_most_requires_strict_majority(verdicts, expected):
    assert most(verdicts) == expected


def test_tally_counts_verdicts():
    assert tally([INCONCLUSIVE, HELD, HELD]) == "2 held, 1 inconclusive"
