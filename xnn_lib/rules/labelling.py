"""Label sets of rows with rules, and measure how well a rule describes its set.

Departure: the XNNTab paper asks skope-rules for rules of precision 1. This search weighs precision
and recall equally, so that nearly every feature gets a rule.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from xnn_lib.rules import beam_search
from xnn_lib.rules.rule import ParsedTable, Rule
from xnn_lib.rules.thresholds import QUANTILE_COUNT, find_candidate_thresholds
from xnn_lib.tables.columns import Column

MAX_CONDITIONS = 3
COMPLEXITY_PENALTY = 0.005  # the F1 that one more threshold must add, besides that of one row
BEAM_WIDTH = 3


def search_labels(
    columns: Sequence[Column], values: ParsedTable, is_active: np.ndarray
) -> list[Rule | None]:
    """Return a short rule of high F1, or None, for each column of (rows, features) `is_active`."""
    targets = is_active.astype(np.float64)
    thresholds = find_candidate_thresholds(columns, values, targets, QUANTILE_COUNT)
    matcher = beam_search.RowMatcher(beam_search.BinMapper(columns, thresholds), values)
    return [_find_label(matcher, target) if target.any() else None for target in targets.T]


def _find_label(matcher: beam_search.RowMatcher, target: np.ndarray) -> Rule | None:
    """Return the rule with the highest penalized F1 for a `target` of zeros and ones."""
    criterion = beam_search.SplitCriterion(is_f1=True, total=target.sum(), ridge=0.0, min_rows=1.0)
    search = beam_search.BeamSearch(matcher, np.ascontiguousarray(target), criterion)
    f1_scores = search.find_candidates(MAX_CONDITIONS, BEAM_WIDTH)
    penalty = COMPLEXITY_PENALTY + 1 / criterion.total

    def get_penalized_f1(candidate: beam_search.Candidate) -> float:
        return f1_scores[candidate] - penalty * matcher.bin_mapper.compute_complexity(candidate)

    # The first conditions were chosen without the later ones, so choose each again.
    for _ in range(2):
        for parent in beam_search.list_parents(max(f1_scores, key=get_penalized_f1, default=())):
            f1_scores |= search.extend_candidate(parent, max_children=1)
    best = max(f1_scores, key=get_penalized_f1, default=())
    return matcher.bin_mapper.make_rule(best) if best else None


def measure_label_quality(
    truth_values: np.ndarray, is_active: np.ndarray, weights: np.ndarray | None = None
) -> pd.DataFrame:
    """Return the precision, recall and F1 of each feature's label; NaN where a divisor is zero.

    `truth_values` says where each label holds. It and `is_active` are (rows, features) booleans.
    """
    weights = np.ones(len(is_active)) if weights is None else weights
    masks = (truth_values & is_active, truth_values, is_active)
    true_positives, predicted, actual = (np.einsum("i,ij->j", weights, mask) for mask in masks)
    with np.errstate(invalid="ignore"):
        precision, recall = true_positives / predicted, true_positives / actual
        f1 = 2 * true_positives / (predicted + actual)
    return pd.DataFrame({"precision": precision, "recall": recall, "f1": f1})
