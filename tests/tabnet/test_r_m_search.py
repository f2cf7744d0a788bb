import pytest

from xnn_lib.tabnet.search import search_r_m


@pytest.mark.parametrize(
    "is_passing, expected_trials, expected_r_m",
    [
        (lambda r_m: True, [0, 10, 100], 10),
        (lambda r_m: r_m in (0, 100), [0, 10, 100, 1000], 0),
        (lambda r_m: 7 < r_m < 13, [0, 10, 100, 1000, 7.5, 12.5], 10),
        (lambda r_m: r_m < 3, [0, 10, 100, 1000, 2, 4, 6, 8], 2),
        (lambda r_m: False, [0, 10, 100, 1000], 100),  # the largest within ACCURACY_TOLERANCE
    ],
)
def test_search_r_m_follows_algorithm_1(is_passing, expected_trials, expected_r_m):
    def evaluate_candidates(candidates):  # accuracy is highest at 10
        return [
            {"accuracy": 0.9 - abs(r_m - 10) / 10_000, "passes": is_passing(r_m)}
            for r_m in candidates
        ]

    results = search_r_m(evaluate_candidates)
    assert results["r_m"].tolist() == expected_trials
    assert results.query("chosen")["r_m"].item() == expected_r_m


def test_search_r_m_breaks_ties_by_largest_r_m():
    results = search_r_m(lambda candidates: [{"accuracy": 1.0, "passes": True} for _ in candidates])
    assert results.query("chosen")["r_m"].item() == 100
