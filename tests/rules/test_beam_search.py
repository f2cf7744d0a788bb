import numpy as np
import pytest

from xnn_lib.rules.beam_search import BeamSearch, BinMapper, RowMatcher, SplitCriterion
from xnn_lib.rules.thresholds import QUANTILE_COUNT, find_candidate_thresholds
from xnn_lib.tables.schema import Schema

ROW_COUNT = 601  # so that a bitset has padding


def make_search(X, score, gradients):
    """Return a search on the table `X`, and the table's values."""
    schema = Schema.learn(X)
    values = schema.parse_table(X)
    targets = score.to_numpy()[:, None]
    thresholds = find_candidate_thresholds(schema.used, values, targets, QUANTILE_COUNT)
    matcher = RowMatcher(BinMapper(schema.used, thresholds), values)
    criterion = SplitCriterion(is_f1=False, total=float(len(X)), ridge=1.0, min_rows=5.0)
    return BeamSearch(matcher, gradients, criterion), values


@pytest.mark.parametrize("seed", range(4))
def test_rule_selects_same_rows_as_its_candidate(seed, make_customers):
    X, _, score = make_customers(ROW_COUNT, seed)
    rng = np.random.default_rng(seed)
    X = X.astype(object).mask(rng.random(X.shape) < 0.1)
    gradients = rng.normal(size=ROW_COUNT)
    search, values = make_search(X, score, gradients - gradients.mean())
    candidates = search.find_candidates(max_conditions=3, beam_width=12)
    assert len(candidates) > 40
    for candidate in candidates:
        actual = search.matcher.bin_mapper.make_rule(candidate).match_rows(values)
        np.testing.assert_array_equal(actual, search.matcher.match_rows(candidate))


@pytest.mark.parametrize("max_cache_bytes", [0, 10**8])
def test_histogram_equals_direct_sums(max_cache_bytes, make_customers, monkeypatch):
    monkeypatch.setattr("xnn_lib.rules.beam_search.MAX_CACHE_BYTES", max_cache_bytes)
    X, _, score = make_customers(ROW_COUNT)
    gradients = np.random.default_rng(0).random(ROW_COUNT)
    gradients -= gradients.mean()
    search, _ = make_search(X, score, gradients)
    statistics = np.column_stack([gradients, np.ones((ROW_COUNT, 2))])
    row_fractions = []
    for candidate in search.find_candidates(max_conditions=3, beam_width=12):
        mask = search.matcher.match_rows(candidate)
        row_fractions.append(mask.mean())
        expected = np.zeros_like(search.get_histogram(()))
        for j, bin_indices in enumerate(search.matcher.bin_indices[mask].T):
            np.add.at(expected[j], bin_indices, statistics[mask])
        np.testing.assert_allclose(search.get_histogram(candidate), expected, atol=1e-9)
    assert min(row_fractions) < 0.3  # computed by addition
    assert max(row_fractions) > 0.7  # computed by subtraction
