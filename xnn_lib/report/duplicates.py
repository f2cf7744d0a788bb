"""Distinguish duplicated rows from rows that are equal by coincidence.

A row's *match count* is the number of other rows that equal it, and a *block* is a set of equal
rows. The thresholds are empirical.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.stats import poisson

MAX_COLUMN_SET_COUNT = 8
MIN_COINCIDENCE_RATIO = 5  # of a row's matches, or of 1, to those of independent columns
SIGNIFICANCE_LEVEL = 0.1  # for the whole table
MIN_EXCESS_RATIO = 2  # of a row's matches to those that its near matches predict
# A block is a common pattern if it has over MIN_PATTERN_SIZE rows, and either
# MIN_PATTERN_PERCENT of the table or MIN_BLOCK_RATIO times the block of REFERENCE_BLOCK_RANK.
MIN_PATTERN_SIZE = 10
MIN_PATTERN_PERCENT = 2
REFERENCE_BLOCK_RANK = 10
MIN_BLOCK_RATIO = 3
MIN_EXPLAINED_FRACTION = 0.25  # of rows that are unique or duplicates; else the table is dense
MIN_EXPORT_BLOCK_COUNT = 100
MIN_EQUAL_SIZE_FRACTION = 0.6


def find_duplicates(X: pd.DataFrame, should_link_all: bool = False) -> np.ndarray:
    """Return (rows,) codes: one for each block of duplicates, and -1 for other rows.

    With `should_link_all`, equal rows share a code even if coincidence explains them.
    """
    column_sets = np.array_split(range(X.shape[1]), MAX_COLUMN_SET_COUNT)
    set_hashes = [
        pd.util.hash_pandas_object(X.iloc[:, columns], index=False).to_numpy() * (2 * index + 1)
        for index, columns in enumerate(column_sets)
        if len(columns)
    ]
    row_hashes = np.sum(set_hashes, axis=0)
    codes = pd.factorize(row_hashes)[0]
    if codes.max() + 1 == len(X):
        return np.full(len(X), -1)
    # A repeated export gives most blocks the same size above 1, which coincidence does not.
    min_count = MIN_EQUAL_SIZE_FRACTION * max(codes.max(), MIN_EXPORT_BLOCK_COUNT)
    if should_link_all or np.bincount(np.bincount(codes))[2:].max() > min_count:
        return codes
    return np.where(_mask_duplicates(row_hashes, set_hashes), codes, -1)


def count_matches(values: np.ndarray) -> np.ndarray:
    """Return, for each element, the number of other elements that equal it."""
    codes = pd.factorize(values)[0]
    return np.bincount(codes)[codes] - 1


def _mask_duplicates(row_hashes: np.ndarray, set_hashes: list[np.ndarray]) -> np.ndarray:
    """Mask the rows whose match count exceeds two estimates of the coincidental matches."""
    row_count = len(row_hashes)
    matches = count_matches(row_hashes)

    # The first estimate assumes that the column sets are independent.
    rate = row_count * np.prod([count_matches(part) / row_count for part in set_hashes], axis=0)
    is_significant = poisson.sf(matches - 1, rate) < SIGNIFICANCE_LEVEL / row_count
    is_excessive = (rate < matches / MIN_COINCIDENCE_RATIO) & is_significant
    is_candidate = (rate < 1 / MIN_COINCIDENCE_RATIO) | is_excessive

    block_sizes = pd.Series(row_hashes[is_candidate]).value_counts()
    reference_size = np.sort(np.pad(block_sizes, (REFERENCE_BLOCK_RANK, 0)))[-REFERENCE_BLOCK_RANK]
    pattern_size = min(MIN_BLOCK_RATIO * reference_size, row_count * MIN_PATTERN_PERCENT / 100)
    is_candidate &= matches < max(MIN_PATTERN_SIZE, pattern_size)

    # The second counts the rows that differ in one set, or in two that a one-hot code may span.
    parts = list(set_hashes)
    if len(set_hashes) > 3:
        parts += [first + second for first, second in pairwise(set_hashes)]
    part_matches = np.array([count_matches(part) for part in parts])
    near_matches = np.array([count_matches(row_hashes - part) - matches for part in parts])
    expected = near_matches * (part_matches / (row_count - part_matches))  # (parts, rows)
    is_duplicate = is_candidate & (matches > MIN_EXCESS_RATIO * expected.max(axis=0))

    # The table as a whole must have an excess too.
    is_sparse = is_candidate & (expected.max(axis=0) < MIN_PATTERN_SIZE)
    expected_total = expected[:, is_sparse].clip(max=1).sum(axis=1).max()
    is_duplicate &= is_duplicate.sum() > MIN_EXCESS_RATIO * expected_total
    return is_duplicate & (np.mean(is_duplicate | (matches == 0)) > MIN_EXPLAINED_FRACTION)
