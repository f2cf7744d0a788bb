"""Judge claims by confidence intervals. A verdict is "held", "did not hold" or "inconclusive"."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import stats

HELD = "held"
FAILED = "did not hold"
INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% confidence interval. In an f-string it takes a format such as `+.1f`.

    Attributes:
        mean (float): The sample mean.
        low (float): The lower bound, which is minus infinity for a single value.
        high (float): The upper bound, which is infinity for a single value.
    """

    mean: float
    low: float
    high: float

    def above(self, boundary: float) -> str:
        """Judge the claim that the true mean is above `boundary`.

        Args:
            boundary (float): The exclusive lower limit that is claimed.

        Returns:
            str: "held" if all of the interval is above it, "did not hold" if none is, and
            otherwise "inconclusive".
        """
        return _get_verdict(has_held=self.low > boundary, has_failed=self.high <= boundary)

    def below(self, boundary: float) -> str:
        """Judge the claim that the true mean is below `boundary`.

        Args:
            boundary (float): The exclusive upper limit that is claimed.

        Returns:
            str: "held" if all of the interval is below it, "did not hold" if none is, and
            otherwise "inconclusive".
        """
        return _get_verdict(has_held=self.high < boundary, has_failed=self.low >= boundary)

    def within(self, low: float, high: float) -> str:
        """Judge the claim that the true mean is between `low` and `high`.

        Args:
            low (float): The exclusive lower limit that is claimed.
            high (float): The exclusive upper limit that is claimed.

        Returns:
            str: "held" if all of the interval is between them, "did not hold" if none is, and
            otherwise "inconclusive".
        """
        return every([self.above(low), self.below(high)])

    def __format__(self, spec: str) -> str:
        if np.isinf(self.low):
            return f"{self.mean:{spec}} (one run)"
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def interval(values: Iterable[float]) -> Interval:
    """Compute Student's t interval for the mean over seeds or folds.

    Args:
        values (Iterable[float]): One measurement per run; NaN is ignored. To compare two models,
            pass their paired differences on the same rows.

    Returns:
        Interval: The mean with its 95% confidence interval, which is unbounded for one value.

    >>> from xnn_lib.studies.verdicts import interval
    >>> lead = interval([1.0, 2.0, 3.0])
    >>> f"{lead:+.1f}", lead.above(0), lead.above(-1)
    ('+2.0 (-0.5 to +4.5)', 'inconclusive', 'held')
    """
    x = np.fromiter(values, float)
    x = x[~np.isnan(x)]
    margin = float(stats.t.ppf(0.975, len(x) - 1) * stats.sem(x)) if len(x) > 1 else np.inf
    mean = float(x.mean()) if len(x) else np.nan
    return Interval(mean, mean - margin, mean + margin)


def every(verdicts: Iterable[str]) -> str:
    """Judge the claim that all of several claims are true.

    Args:
        verdicts (Iterable[str]): The verdict on each claim.

    Returns:
        str: "did not hold" if any did not, "held" if all did, and otherwise "inconclusive".
    """
    counts = Counter(verdicts)
    return _get_verdict(has_held=INCONCLUSIVE not in counts, has_failed=FAILED in counts)


def most(verdicts: Iterable[str]) -> str:
    """Judge the claim that more than half of several claims are true.

    Args:
        verdicts (Iterable[str]): The verdict on each claim.

    Returns:
        str: "held" if more than half did, "did not hold" if at least half did not, and otherwise
        "inconclusive".
    """
    counts = Counter(verdicts)
    half = counts.total() / 2
    return _get_verdict(has_held=counts[HELD] > half, has_failed=counts[FAILED] >= half)


def tally(verdicts: Iterable[str]) -> str:
    """Count the verdicts of each kind.

    Args:
        verdicts (Iterable[str]): The verdict on each claim.

    Returns:
        str: Text such as "4 held, 1 did not hold, 2 inconclusive", without zero counts.
    """
    counts = Counter(verdicts)
    kinds = [kind for kind in (HELD, FAILED, INCONCLUSIVE) if kind in counts]
    return ", ".join(f"{counts[kind]} {kind}" for kind in kinds)


def _get_verdict(has_held: bool, has_failed: bool) -> str:
    if has_failed:
        return FAILED
    return HELD if has_held else INCONCLUSIVE
