"""Poker hands dealt at random, in the columns and codes of UCI's Poker Hand dataset."""

import numpy as np
import pandas as pd

from xnn_lib.datasets.catalog import SOURCES

UCI_ROW_COUNT = 1_025_010
# The hands in the order of their codes, from 0 to 9.
HANDS = (
    "nothing",
    "one pair",
    "two pairs",
    "three of a kind",
    "straight",
    "flush",
    "full house",
    "four of a kind",
    "straight flush",
    "royal flush",
)
# Indexed by the number of pairs of cards with equal rank: three of a kind has 3, and none has 5.
_HAND_CODE_BY_PAIR_COUNT = (0, 1, 2, 3, 6, -1, 7)


def make_poker_hands(n_rows: int = UCI_ROW_COUNT, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Deal the top five cards of a shuffled deck for each row. These are not UCI's own rows.

    >>> from xnn_lib.datasets.poker import make_poker_hands
    >>> X, y = make_poker_hands(1000)
    >>> X.shape, int(y.mode()[0])
    ((1000, 10), 0)
    """
    decks = np.tile(np.arange(52, dtype=np.int8), (n_rows, 1))
    cards = np.random.default_rng(seed).permuted(decks, axis=1)[:, :5].astype(int)
    suits_and_ranks = np.stack(np.divmod(cards, 13), axis=2).reshape(n_rows, 10) + 1
    source = SOURCES["poker"]
    X = pd.DataFrame(suits_and_ranks, columns=source.columns)
    return X.astype(dict.fromkeys(source.categorical_columns, "category")), classify_hands(X)


def classify_hands(X: pd.DataFrame) -> pd.Series:
    """Return each row's index in `HANDS`, by the rules of poker. The ace, 1, is high or low."""
    cards = X.to_numpy(int)
    suits = cards[:, ::2]
    ranks = np.sort(cards[:, 1::2])
    pair_counts = ((ranks[:, :, None] == ranks[:, None]).sum(axis=(1, 2)) - 5) // 2
    is_flush = (suits == suits[:, :1]).all(axis=1)
    is_ace_high = (ranks == [1, 10, 11, 12, 13]).all(axis=1)
    is_straight = is_ace_high | (np.diff(ranks) == 1).all(axis=1)
    conditions = [is_flush & is_ace_high, is_flush & is_straight, is_flush, is_straight]
    codes = np.select(conditions, [9, 8, 5, 4], np.take(_HAND_CODE_BY_PAIR_COUNT, pair_counts))
    return pd.Series(codes, X.index, name=SOURCES["poker"].target)
