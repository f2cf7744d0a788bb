"""Metrics of the faithfulness and stability of rule explanations. Compute them on test rows."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from xnn_lib.explanations.explanation import Explanation
from xnn_lib.rules.labelling import measure_label_quality
from xnn_lib.rules.link_functions import predict_class_indices

NAMES = {
    "true_share": "Contribution from true rules",
    "false_share": "Contribution from false rules",
    "unlabelled_share": "Contribution with no rule",
    "precision": "Precision of a label",
    "recall": "Recall of a label",
    "true_lines_agree": "Same class from the true terms",
    "rules_agree": "Same class from the rules alone",
    "constant_agrees": "Same class from a constant baseline",
    "same_class": "Same class across seeds",
    "same_rules": "Same rules across seeds",
}


def faithfulness(explanation: Explanation, threshold: float | None = None) -> pd.Series:
    """Measure how well an explanation's rules describe the model's computation.

    Args:
        explanation (Explanation): The explanation of some test rows.
        threshold (float | None): The activation above which a feature is active. None is 0.

    Returns:
        pandas.Series: Fractions between 0 and 1.

        - `true_share`: the fraction of a row's absolute contributions whose rules hold, averaged
          over rows. It is 1 for an exact explanation.
        - `false_share`, `unlabelled_share`: the remainder, whose rules are false or absent.
        - `precision`, `recall`: of "the rule holds" as a prediction of "the feature is active",
          averaged over features and weighted by contribution. A feature with no rule scores 0.
        - `true_lines_agree`: how often the terms whose rules hold sum to the model's class.
        - `rules_agree`: the same, with each such term at its mean activation, unless the rule
          determines the activation. This simulates a reader who has only the table of rules.
        - `constant_agrees`: the baseline for those two: the frequency of the most common
          prediction.
    """
    activations = explanation.activations
    holds = explanation.holds
    quality = measure_label_quality(holds, activations > (threshold or 0)).fillna(0)
    importances = _compute_term_importances(explanation)
    true_activations = activations * holds
    mean_activations = true_activations.sum(axis=0) / holds.sum(axis=0).clip(1)
    rule_activations = true_activations if explanation.has_exact_rules else holds * mean_activations
    predicted_classes = predict_class_indices(explanation.scores)

    def compute_agreement(substitute_activations: np.ndarray) -> float:
        scores = explanation.baseline + substitute_activations @ explanation.weights
        return np.mean(predict_class_indices(scores) == predicted_classes)

    metrics = {
        **explanation.shares().mean(),
        "precision": quality["precision"] @ importances,
        "recall": quality["recall"] @ importances,
        "true_lines_agree": compute_agreement(true_activations),
        "rules_agree": compute_agreement(rule_activations),
        "constant_agrees": np.bincount(predicted_classes).max() / len(explanation),
    }
    return pd.Series(metrics)


def stability(explanations: Sequence[Explanation]) -> pd.Series:
    """Measure how well models that were trained with different seeds agree.

    Args:
        explanations (Sequence[Explanation]): Two or more models' explanations of the same rows.

    Returns:
        pandas.Series: Means over ordered pairs of models.

        - `same_class`: how often the two predict the same class.
        - `same_rules`: the Jaccard similarity between the rows of each rule of the first and those
          of its best match in the second, weighted by contribution. A rule matches its negation.
    """
    pair_metrics = []
    for first, second in permutations(explanations, 2):
        is_same_class = predict_class_indices(first.scores) == predict_class_indices(second.scores)
        similarities = _compute_max_jaccard(first.holds, second.holds)
        pair_metrics.append((is_same_class.mean(), similarities @ _compute_term_importances(first)))
    return pd.Series(np.mean(pair_metrics, axis=0), ["same_class", "same_rules"])


def _compute_term_importances(explanation: Explanation) -> np.ndarray:
    """Return each term's fraction of the absolute contributions, over all rows."""
    totals = explanation.activations.sum(axis=0) * np.abs(explanation.weights).sum(axis=1)
    return totals / (totals.sum() or 1)


def _compute_max_jaccard(first_holds: np.ndarray, second_holds: np.ndarray) -> np.ndarray:
    """Return the highest Jaccard similarity of each rule of the first model to any of the second.

    A rule that holds for most rows is negated, so that two broad rules do not match by size alone.
    """
    first = (first_holds ^ (first_holds.mean(axis=0) > 0.5)).astype(np.float32)
    second = (second_holds ^ (second_holds.mean(axis=0) > 0.5)).astype(np.float32)
    intersections = first.T @ second
    unions = first.sum(axis=0)[:, None] + second.sum(axis=0) - intersections
    return (intersections / unions.clip(1)).max(axis=1, initial=0)
