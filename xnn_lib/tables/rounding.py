"""Choose round numbers for a rule's thresholds and for a column's typical range."""

import math

import numpy as np

DURATION_STEP_SECONDS = (86_400, 21_600, 3600, 1800, 900, 300, 60, 10)


def find_round_threshold(low: float, high: float, value_type: str = "number") -> float:
    """Return the roundest threshold in [low, high): 30 before 35, 35 before 37, months before days.

    `value_type` is "number", "date" or "duration". Return `low` if no candidate is in the interval.
    """
    if value_type == "date":
        last_second = np.datetime64(math.ceil(high) - 1, "s")
        for unit in "YMDhms":
            period_start = last_second.astype(f"datetime64[{unit}]").astype("datetime64[s]")
            if (threshold := float(period_start.astype(np.int64))) >= low:
                return threshold
        return low
    high -= (high - low) / 1000  # float32's 0.1 is slightly above 0.1, but must not be split there
    if low <= 0 < high:
        return 0.0
    if value_type == "duration":
        for step in DURATION_STEP_SECONDS:
            if (threshold := float(math.ceil(low / step) * step)) < high:
                return threshold
    max_exponent = math.floor(math.log10(max(abs(low), abs(high))))
    for exponent in range(max_exponent, max(max_exponent - 17, -300), -1):  # float64's 17 digits
        for step, power in ((1, exponent), (5, exponent - 1)):
            nearest_multiple = round((low / 2 + high / 2) / (step * 10.0**power))
            for multiple in (nearest_multiple, nearest_multiple - 1):
                if low <= (threshold := float(f"{multiple * step}e{power}")) < high:
                    return threshold
    return low


def compute_typical_range(values: np.ndarray, value_type: str) -> tuple[float, float] | None:
    """Return round bounds on all but the most extreme `values`, which must not contain NaN.

    Trimming and rounding keep a bound from disclosing one person's value.
    """
    if not len(values):
        return None
    trim_count = min(int(np.clip(len(values) // 100, 3, 10)), (len(values) + 1) // 2) - 1
    ranks = [trim_count, -1 - trim_count]
    low, high = np.partition(values, ranks)[ranks].tolist()
    if low == high:
        return low, high
    margin = high / 10 - low / 10
    min_bound = max(low - margin, low / 2) if low >= 0 and value_type != "date" else low - margin
    lower_bound = find_round_threshold(min_bound, low + margin / 500, value_type)
    return lower_bound, find_round_threshold(high, high + margin, value_type)
