"""The solver, the candidate pool and the slope kernel, each against a brute-force reference."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from xnn_lib.rules.beam_search import SplitCriterion
from xnn_lib.rules.rule import Slope
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.schema import Schema
from xnn_lib.xnnrules.constraints import TermConstraints
from xnn_lib.xnnrules.search.binned_terms import BinnedSlope, BinnedTable
from xnn_lib.xnnrules.search.candidate_pool import CandidatePool, Candidates
from xnn_lib.xnnrules.search.newton_solver import Objective
from xnn_lib.xnnrules.search.term_proposals import TermProposer
from xnn_lib.xnnrules.search.training_data import TrainingData


@pytest.mark.parametrize("link, inverse", [("logit", expit), ("log", np.exp), ("identity", abs)])
@pytest.mark.parametrize("signs", [[0, 0, 0, 0], [0, -1, 1, 1]])
def test_fit_weights_matches_general_optimizer(signs, link, inverse, rng):
    activations = np.vstack([np.ones(400), rng.random((3, 400)) < 0.4]).astype(np.float32)
    objective = Objective(inverse([-1, 2, 1, -1] @ activations), rng.random(400) + 0.5, link)

    def penalized_loss(weights):
        loss = objective.evaluate_scores(weights @ activations).loss
        return loss + objective.compute_weight_penalty(weights)

    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
    expected = minimize(penalized_loss, np.zeros(4), bounds=bounds).x
    actual, _ = objective.fit_weights(activations, np.array(signs), np.array([9.0, 0, 0, 0]), 30)
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_pool_selection_is_optimal_under_single_exchanges(seed):
    rng = np.random.default_rng(seed)
    activations = np.vstack([np.ones(300), rng.random((12, 300)) * (rng.random((12, 300)) < 0.4)])
    y = rng.normal(size=13) @ activations + rng.normal(size=300)
    hessian = activations @ activations.T
    candidates = Candidates(activations @ y, hessian.diagonal(), *np.zeros((5, 13)))
    pool = CandidatePool(candidates, hessian, selected_count=1)
    pool.optimize_selection(max_terms=3, max_moves=50, is_admissible=lambda _: True)

    def squared_loss(indices):
        return np.linalg.lstsq(activations[indices].T, y)[1][0]

    exchanges = [
        [added if i == removed else i for i in pool.selected]
        for removed in pool.selected[1:]
        for added in set(range(13)) - set(pool.selected)
    ]
    assert len(pool.selected) == 4
    assert squared_loss(pool.selected) <= min(map(squared_loss, exchanges)) + 0.01


@pytest.mark.parametrize("seed", range(6))
def test_proposed_slope_has_highest_gain(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.integers(0, 12, 600) ** 2}).mask(rng.random((600, 1)) < 0.1)
    schema = Schema.learn(X)
    values = schema.parse_table(X)
    (column,) = schema.used
    y = Slope(column, *rng.choice([4, 25, 81], 2, False), seed % 2).compute_activation(values["x"])
    gradients = y - y.mean() + rng.normal(0, 0.2, 600)
    constraints = TermConstraints(5, max_conditions=1, slopes=True, min_support=10, monotone={})
    rows = LabeledRows(values, y, np.ones(600), 0)
    table = BinnedTable(TrainingData.from_labels([column], rows, "identity", constraints, seed=0))
    criterion = SplitCriterion(False, 600.0, 0.0, 10.0)
    proposer = TermProposer(table, gradients, np.ones(600), criterion, rng)
    factors = [term[0] for term in proposer.extend_term((), max_count=1)]
    (proposed,) = (factor for factor in factors if isinstance(factor, BinnedSlope))

    def compute_gain(slope):
        ends = table.knots[0][[slope.zero_knot, slope.one_knot]]
        activations = Slope(column, *ends, bool(slope.includes_missing)).compute_activation(
            values["x"]
        )
        np.testing.assert_allclose(table.compute_activations([(slope,)])[0], activations, atol=1e-6)
        return (gradients @ activations) ** 2 / (600 * activations.var())

    knot_pairs = [pair for pair in permutations(range(12), 2) if np.ptp(pair) > 1]
    slopes = [BinnedSlope(0, *pair, missing) for pair in knot_pairs for missing in (0, 1)]
    assert compute_gain(proposed) == pytest.approx(max(map(compute_gain, slopes)))
