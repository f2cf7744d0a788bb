import numpy as np
import pandas as pd
import pytest

from xnn_lib.datasets.poker import HANDS, classify_hands, make_poker_hands


@pytest.mark.parametrize(
    "ranks, suits, expected",
    [
        ([2, 5, 7, 9, 13], [1, 1, 1, 1, 2], "nothing"),
        ([11, 12, 13, 1, 2], [1, 2, 3, 4, 1], "nothing"),  # a straight does not wrap around
        ([4, 9, 4, 2, 1], [1, 2, 3, 4, 1], "one pair"),
        ([4, 9, 4, 9, 1], [1, 2, 3, 4, 1], "two pairs"),
        ([4, 9, 4, 4, 1], [1, 2, 3, 4, 1], "three of a kind"),
        ([5, 4, 3, 2, 1], [1, 2, 3, 4, 1], "straight"),
        ([1, 13, 12, 11, 10], [1, 2, 3, 4, 1], "straight"),
        ([2, 5, 7, 9, 13], [3] * 5, "flush"),
        ([4, 9, 4, 4, 9], [1, 2, 3, 4, 1], "full house"),
        ([4, 4, 4, 4, 9], [1, 2, 3, 4, 1], "four of a kind"),
        ([9, 10, 11, 12, 13], [2] * 5, "straight flush"),
        ([1, 10, 11, 12, 13], [2] * 5, "royal flush"),
    ],
)
def test_classify_hands_follows_poker_rules(ranks, suits, expected):
    row = pd.DataFrame([[value for card in zip(suits, ranks) for value in card]])
    assert HANDS[classify_hands(row)[0]] == expected


@pytest.fixture(scope="module")
def hands():
    return make_poker_hands(50_000)


def test_make_poker_hands_deals_distinct_cards(hands):
    cards = hands[0].to_numpy(int)
    assert (np.diff(np.sort(13 * cards[:, ::2] + cards[:, 1::2])) > 0).all()


def test_make_poker_hands_matches_exact_probabilities(hands):
    _, y = hands
    expected = np.array([1_302_540, 1_098_240, 123_552, 54_912]) / 2_598_960
    np.testing.assert_allclose(np.bincount(y)[:4] / len(y), expected, atol=0.006)
