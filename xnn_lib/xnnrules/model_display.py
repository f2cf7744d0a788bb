"""Present a fitted `RulesModel`: as a table of rules, a view of the model, or an explanation."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from xnn_lib.explanations.by_column import RulesExplanation
from xnn_lib.explanations.rendering.model_view import ModelView
from xnn_lib.explanations.rendering.score_formatter import ScoreFormatter
from xnn_lib.rules.scorecard import Scorecard
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.schema import convert_to_frame
from xnn_lib.xnnrules.constraints import read_monotone

SCORE_UNITS = {"logit": "log-odds", "log": "logarithm", "identity": "prediction"}  # by link


def build_rule_table(scorecard: Scorecard, rows: LabeledRows, output_labels: list) -> pd.DataFrame:
    """Return the estimator's `rules_`, with each rule's support and outcome in `rows`."""
    weighted_targets = rows.weights[:, None] * rows.target_matrix
    weighted_exposures = rows.weights * rows.exposure_or_ones
    supports = []
    outcomes = []
    for rule, output in zip(scorecard.rules, scorecard.output_indices):
        mask = rule.match_rows(rows.values)
        supports.append(rows.count_observations(mask))
        outcomes.append(mask @ weighted_targets[:, output] / (mask @ weighted_exposures or np.nan))
    columns = {
        "rule": pd.Series([str(rule) for rule in scorecard.rules], dtype="str"),
        "output": pd.Index(output_labels, tupleize_cols=False).take(scorecard.output_indices),
        "weight": scorecard.weights,
        "n_conditions": np.array([len(rule) for rule in scorecard.rules], int),
        "support": np.array(supports, int),
        "outcome": np.array(outcomes, float),
    }
    return pd.DataFrame(columns)


def build_view(model: BaseEstimator, outputs: list, is_negated: bool) -> ModelView:
    """Build the view. With two classes, `is_negated` shows the scores of the first class."""
    scorecard = model.scorecard_
    rule_table = model.rules_
    monotone = read_monotone(model.monotone, model.schema_)
    if is_negated:
        scorecard = replace(scorecard, weights=-scorecard.weights, intercepts=-scorecard.intercepts)
        rule_table["outcome"] = 1 - rule_table["outcome"]
        outputs = model.classes_.tolist()[:1]
        monotone = {name: -direction for name, direction in monotone.items()}
    dropped = {column.name: str(column.reason) for column in model.schema_.columns if column.reason}
    return ModelView(
        scorecard, model.target_name_, outputs, rule_table, monotone, model.exposure_name_, dropped
    )


def explain_rows(model: BaseEstimator, X: Any, outputs: list, reference: Any) -> RulesExplanation:
    """Explain `X`. Of two classes, `reference` is the one that has no score; otherwise None."""
    scorecard = model.scorecard_
    frame = convert_to_frame(X)
    table = frame if hasattr(X, "columns") else X
    values = model.schema_.parse_table(table, scorecard.columns, type(model).__name__)
    activations = scorecard.compute_activations(values, len(frame))
    return RulesExplanation(
        frame.index,
        outputs,
        model.rules_["rule"].tolist(),
        activations,
        activations > 0,
        scorecard.weight_matrix,
        scorecard.intercepts,
        reference,
        SCORE_UNITS[scorecard.link],
        formatter=ScoreFormatter(scorecard, model.target_name_, outputs),
        values=values,
        positive=getattr(model, "positive", None),
    )


def add_regression_adjustments(
    explanation: RulesExplanation, scorecard: Scorecard, exposures: np.ndarray | None
) -> RulesExplanation:
    """Add the contribution of the exposure, or else those of the floor and the ceiling."""
    if exposures is not None:
        return explanation.add_adjustment("exposure", np.log(exposures))
    scores = explanation.scores[:, 0]
    if scorecard.has_floor:
        explanation = explanation.add_adjustment("floor at zero", (-scores).clip(0))
    if scorecard.has_ceiling:
        max_score = 0 if scorecard.link == "log" else 1
        explanation = explanation.add_adjustment("ceiling at one", (max_score - scores).clip(max=0))
    return explanation
