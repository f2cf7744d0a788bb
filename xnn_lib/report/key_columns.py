"""Detect keys: columns whose repeated values determine the target, while adjacent values do not.

A model would memorize such a column, so its rows must stay on one side of the split. The
thresholds are empirical.
"""

import re
from math import gcd
from typing import NamedTuple

import numpy as np
import pandas as pd

from xnn_lib.errors import InputError
from xnn_lib.report.duplicates import count_matches
from xnn_lib.tables.category_levels import format_level
from xnn_lib.tables.identifiers import is_ordinary_category, split_header_words

CODE_HEADER_PATTERN = r".*(\b(no|nr|num|key)|num[bm]er|numero)"
MIN_LONG_CODE = 100_000
MAX_SAMPLED_LEVEL_COUNT = 300
MAX_DISTINCT_FRACTION = 0.9
MIN_REPEATED_FRACTION = 0.2
# The distinct values that a key needs. Codes need 13, so that months are exempt.
MIN_KEY_VALUE_COUNT = 20
MIN_WORD_VALUE_COUNT = 31
MIN_CODE_VALUE_COUNT = 13
MIN_LONG_CODE_VALUE_COUNT = 6
# The fraction of the target's variance that a key must explain.
MIN_KEY_FRACTION = 0.45
MIN_WORD_FRACTION = 0.75
MIN_NAMED_CODE_FRACTION = 0.1
MIN_EXACT_FRACTION = 0.99
MIN_KEY_ROUGHNESS = 0.5
MIN_CODE_ROUGHNESS = 0.7


class TargetVariance(NamedTuple):
    """How the target varies with a column's repeated values. A step joins two adjacent values."""

    total_fraction: float = 0  # of all variance, that between values
    step_fraction: float = 0  # of the variance of steps and within values, that of steps
    roughness: float = 0  # variance of steps over that between any two values: 1 if unordered


def find_keys(
    candidates: pd.DataFrame, targets: pd.DataFrame, entity_codes: list, input_columns: pd.Index
) -> dict[str, bool]:
    """Return {key column: whether it is only a code, and so of no use as an input}.

    Rows that share a code in one of the arrays `entity_codes` are already linked, and count once.
    """
    keys: dict[str, bool] = {}
    finer_key_codes: list[np.ndarray] = []
    value_counts = candidates.nunique().sort_values(ascending=False, kind="stable")
    for name, value_count in value_counts.items():
        values = candidates[name]
        if not MIN_LONG_CODE_VALUE_COUNT <= value_count <= MAX_DISTINCT_FRACTION * values.count():
            continue
        is_text = values.dtype.kind not in "iufMm"
        codes, distinct = pd.factorize(values.map(str, "ignore") if is_text else values, sort=True)
        stride = 1 + len(distinct) // MAX_SAMPLED_LEVEL_COUNT
        levels = [format_level(value) for value in distinct[::stride]]
        if values.dtype.kind != "M" and is_ordinary_category(name, levels):
            continue

        header = " ".join(split_header_words(name))
        has_code_header = bool(re.fullmatch(CODE_HEADER_PATTERN, header))
        is_serial, is_consecutive, is_long = _infer_format(levels, distinct, is_text)
        is_code = is_serial and (is_text or has_code_header or is_consecutive or is_long)
        is_word = is_text and not is_serial
        if not is_long and value_count < (MIN_CODE_VALUE_COUNT if is_code else MIN_KEY_VALUE_COUNT):
            continue

        deduplicated = codes  # -1 wherever a code repeats within an entity
        for entities in entity_codes if is_code or is_text else entity_codes + finer_key_codes:
            is_repeat = pd.Series(entities * len(distinct) + deduplicated).duplicated()
            deduplicated = np.where(is_repeat & (entities >= 0), -1, deduplicated)
        variance = _decompose_variance(deduplicated, targets)
        min_fraction = MIN_WORD_FRACTION if is_word else MIN_KEY_FRACTION
        if is_serial and has_code_header:
            min_fraction = MIN_NAMED_CODE_FRACTION
        is_key = variance.step_fraction >= min_fraction and variance.roughness >= MIN_KEY_ROUGHNESS
        # Codes may be assigned in the target's order, or be too few to compare adjacent ones.
        is_long_key = is_long and variance.total_fraction >= MIN_KEY_FRACTION
        is_certain_code = is_code and (has_code_header or values.value_counts().nunique() == 1)
        is_exact_key = is_certain_code and variance.total_fraction > MIN_EXACT_FRACTION
        if not (is_key or is_long_key or is_exact_key):
            continue

        finer_key_codes.append(codes)
        if not is_word or name not in input_columns:
            is_unordered = is_text or variance.roughness > MIN_CODE_ROUGHNESS
            keys[name] = bool(is_code and (is_unordered or has_code_header or is_exact_key))
        elif len(distinct) >= MIN_WORD_VALUE_COUNT:
            raise InputError(
                f"Column {name!r} has {len(distinct):,} repeated values that nearly determine the "
                "target. If new rows will have new values, as with people or accounts, name it "
                "with --group. If they will have the same ones, name it with --keep."
            )
    return keys


def _infer_format(levels: list[str], distinct: pd.Index, is_text: bool) -> tuple[bool, bool, bool]:
    """Classify the sorted `distinct` values, of which `levels` is a sample as text.

    Returns:
        Whether they are serial (texts with digits, or integers that are dense or of one width),
        consecutive, and long (unrounded integers of one width, from MIN_LONG_CODE).
    """
    if is_text:
        with_digit_count = sum(any(map(str.isdigit, level)) for level in levels)
        return with_digit_count > 0.9 * len(levels), False, False
    if not "".join(levels).isdigit():
        return False, False, False
    numbers = np.array(distinct.tolist(), object)
    span = np.ptp(numbers)
    has_one_width = len(set(map(len, levels))) == 1
    is_long = has_one_width and numbers[0] >= MIN_LONG_CODE
    is_long = is_long and gcd(*map(int, np.diff(numbers))) == 1  # round prices share a divisor
    return has_one_width or span < 3 * len(numbers), span < len(numbers), is_long


def _decompose_variance(codes: np.ndarray, targets: pd.DataFrame) -> TargetVariance:
    """Return zeros if few rows repeat a code, and for the steps if sampling noise explains them."""
    is_repeated = (codes >= 0) & (count_matches(codes) > 0)
    groups = targets[is_repeated].groupby(codes[is_repeated])
    sizes = groups.size()
    repeated_fraction = (sizes.sum() - sizes.max()) / len(codes)
    if len(sizes) < MIN_LONG_CODE_VALUE_COUNT or repeated_fraction < MIN_REPEATED_FRACTION:
        return TargetVariance()
    means = groups.mean()
    within = groups.var().sum(axis=1)
    total = targets[is_repeated].var().sum()
    total_fraction = 1 - np.average(within, weights=sizes) / total if total else 0

    steps = (means.diff()[1:] ** 2).sum(axis=1) / 2
    noise = (within / sizes).mean()  # the sampling variance of a code's mean
    step_variance = steps.mean() - noise
    log_ratio_error = (3 / len(means) + 2 / (sizes.sum() - len(means))) ** 0.5  # of steps / noise
    # Require 3 standard errors of the steps' mean, and 5 of that log ratio.
    min_step_variance = max(3 * steps.sem(), noise * np.expm1(5 * log_ratio_error))
    if len(means) < MIN_KEY_VALUE_COUNT or step_variance <= min_step_variance:
        return TargetVariance(total_fraction)
    step_fraction = step_variance / (step_variance + within.mean())
    return TargetVariance(total_fraction, step_fraction, steps.mean() / means.var().sum())
