"""The report's warnings, findings and notes. All are plain text, which the caller must escape."""

import numpy as np

from xnn_lib.explanations.metrics import METRIC_LABELS
from xnn_lib.explanations.rendering.number_formatting import format_number, format_percent
from xnn_lib.report.analysis import ABLATED, BOOSTING, CONSTANT, MODEL, Analysis, Drift
from xnn_lib.report.bootstrap import BootstrapScores, Interval
from xnn_lib.report.breakdowns import compute_mean
from xnn_lib.report.data_preparation import PreparedData
from xnn_lib.report.model_fitting import HoldoutFit
from xnn_lib.tables.columns import DropReason

METRIC_DESCRIPTIONS = {
    "auc": "Given one row of each class, it ranks them correctly {:.0%} of the time",
    "accuracy": "It predicts the right class for {:.0%} of them",
    "r2": "It explains {:z.0%} of the variance between them",
    "d2": "It removes {:z.1%} of the deviance (misfit) that a constant rate would leave",
}
ERROR_NAMES = {
    "auc": "fraction of wrongly ranked pairs",
    "accuracy": "error rate",
    "r2": "typical error",
    "d2": "deviance",
}
MIN_TEST_GROUP_COUNT = 10
LOW_RECALL = 0.4
MIN_VISIBLE_DIFFERENCE = 0.0005  # a smaller one rounds to 0.000
# Two models are equivalent if, over the whole interval, their scores and errors differ by at most:
MAX_SCORE_DIFFERENCE = 0.02
MAX_RELATIVE_ERROR_DIFFERENCE = 0.1
NEGLIGIBLE_SCORE_DIFFERENCE = 0.002  # equivalent whatever the errors


def list_warnings(analysis: Analysis) -> list[str]:
    """Return what the reader must know before trusting any score."""
    data = analysis.fit.data
    holdout = analysis.fit.holdout
    metric_name = METRIC_LABELS[analysis.scores.main_metric]
    leaks = analysis.leaks
    warnings = [f"“{name}” may leak the target: {evidence}." for name, evidence in leaks.items()]
    if leaks:
        advice = (
            "If a column is known only after the outcome, the model will fail on new rows: "
            "run the report again with --drop and its name."
        )
        if (score := analysis.score_without_leaks) is not None:
            pronoun = "it" if len(leaks) == 1 else "them"
            advice = f"Without {pronoun}, {metric_name} is {score:.3f}. {advice}"
        if repeated := [name for name in leaks if 2 < data.X[name].nunique() <= len(data.y) / 2]:
            advice += f" If “{repeated[0]}” identifies a person or a case, name it with --group."
        warnings.append(advice)
    group_count = len(np.unique(holdout.groups[holdout.test]))
    if group_count < MIN_TEST_GROUP_COUNT:
        text = f"The test rows form only {group_count} group(s), too few for a reliable interval."
        warnings.append(text + holdout.grouping_note)
    return warnings + [_describe_drift(drift, data, metric_name) for drift in analysis.drifts]


def _describe_drift(drift: Drift, data: PreparedData, metric_name: str) -> str:
    quantity = data.quantity if data.is_classification else f"mean {data.quantity}"
    if data.options.exposure:
        quantity += f" per unit of {data.options.exposure}"
    format_mean = format_percent if data.is_classification else format_number
    earlier = f"the {quantity} is {format_mean(drift.earlier_mean)}"
    if drift.date_column:
        start = f"There is a trend in {drift.date_column}: {earlier} in the earliest 80%"
        advice = "Expect that score in future."
        ending = "The latest rows could not be scored."
    else:
        start = f"Row order matters: {earlier} in the first four fifths of the file"
        advice = "If the rows are in order of time, expect that score in future."
        ending = "The file may be sorted by the target, so its last rows could not be scored."
    if not np.isnan(drift.score):
        score = f"{metric_name} {drift.score:z.3f}"
        ending = f"A model trained on the first part has {score} on the last. {advice}"
    return f"{start} and {format_mean(drift.later_mean)} in the last. {ending}"


def list_findings(analysis: Analysis) -> list[str]:
    """Return the model's score, its comparison with the baselines, and its main columns."""
    fit = analysis.fit
    scores = analysis.scores
    metric = scores.main_metric
    score = scores.get_interval(MODEL)
    findings = [
        f"The model was tested on {len(fit.test):,} rows that it had not seen. "
        f"{METRIC_DESCRIPTIONS[metric].format(score.value)} ({METRIC_LABELS[metric]} "
        f"{score.value:z.3f}, with a 95% confidence interval of {score.low:z.3f} to "
        f"{score.high:z.3f})."
    ]
    is_useful = scores.get_difference(MODEL, CONSTANT).low > 0
    if not is_useful:
        findings.append("That is not clearly better than a constant. Do not rely on this model.")
    is_classification = fit.data.is_classification
    findings.append(_describe_recall(fit) if is_classification else _describe_errors(fit, scores))
    findings.append(describe_boosting(scores, analysis.is_boosting_trained))
    if top_columns := fit.importances.index[:3].tolist():
        findings.append(f"The model depends most on {', then '.join(top_columns)}.")
    if is_useful and ABLATED in scores.estimates:
        ablated = scores.get_interval(ABLATED).value
        difference = scores.get_difference(ABLATED, MODEL)
        verdict = describe_difference("That", ablated, difference, metric)
        findings[-1] += f" Retrained without {top_columns[0]}, it scores {ablated:z.3f}. {verdict}"
    return findings


def _describe_recall(fit: HoldoutFit) -> str:
    weights = fit.test.weights
    is_positive = fit.observed
    is_flagged = fit.predicted_labels == fit.data.positive_class
    start = f"{format_percent(compute_mean(is_positive, weights))} of test rows have "
    start += f"{fit.data.positive_label}. "
    if fit.model.threshold or fit.test.n_classes == 2:
        start += f"At a threshold of {fit.model.threshold or 0.5:g}, the model finds"
    else:
        start += "The model finds"
    if not (is_flagged & is_positive).any():
        return f"{start} none of them. A lower --threshold would flag more rows."
    recall = compute_mean(is_flagged, weights, is_positive)
    precision = compute_mean(is_positive, weights, is_flagged)
    advice = " A lower --threshold would find more." if recall < LOW_RECALL else ""
    return (
        f"{start} {format_percent(recall)} of them (recall), and is right about "
        f"{format_percent(precision)} of the rows that it flags (precision).{advice}"
    )


def _describe_errors(fit: HoldoutFit, scores: BootstrapScores) -> str:
    weights = fit.test.weights
    if fit.is_count_target and fit.observed.any():
        total = format_number(weights @ fit.predicted / (weights @ fit.observed) * 100)
        return f"Its predictions for those rows add up to {total}% of their true total."
    errors = scores.estimates.loc["mae"].map(format_number)
    exposure = fit.data.get_exposure_kwargs(fit.holdout.test)
    low, high = fit.tested_model.predict_interval(fit.X_test, **exposure).T
    coverage = compute_mean((low <= fit.observed) & (fit.observed <= high), weights)
    return (
        f"On average it is off by {errors[MODEL]}, and a constant baseline by {errors[CONSTANT]}. "
        f"Its 90% prediction intervals contain the true value for "
        f"{format_percent(coverage)} of the rows."
    )


def describe_boosting(scores: BootstrapScores, is_trained: bool) -> str:
    """Compare the model with the boosting baseline, unless that is too weak to be a reference."""
    score = scores.get_interval(BOOSTING).value
    start = f"Boosted trees, a black-box baseline, score {score:z.3f}."
    gain = scores.get_difference(BOOSTING, CONSTANT)
    if not is_trained:
        problem = "Their training stopped after only a few trees"
    elif not gain.low > 0:
        problem = "They do not clearly beat a constant here"
    elif gain.value < scores.get_difference(MODEL, CONSTANT).value / 4:
        problem = "They learned very little here"
    else:
        model_score = scores.get_interval(MODEL).value
        difference = scores.get_difference(MODEL, BOOSTING)
        return f"{start} {describe_difference(MODEL, model_score, difference, scores.main_metric)}"
    return f"{start} {problem}, so they are not a useful baseline."


def describe_difference(subject: str, score: float, difference: Interval, metric: str) -> str:
    """Return the verdict on a model whose `score` exceeds a reference's by `difference`."""
    if not np.isfinite(difference).all():
        return "The test rows are too few to compare them."
    reference = score - difference.value
    exponent = 0.5 if metric == "r2" else 1  # 1 - R² is a squared error

    def compute_error_increase(score_difference: float) -> float:
        """Return the increase in error, as a fraction of the reference's error."""
        return (max(1 - reference - score_difference, 0) / max(1 - reference, 1e-9)) ** exponent - 1

    bound = max(-difference.low, difference.high)
    if (difference.high < 0 or difference.low > 0) and bound >= MIN_VISIBLE_DIFFERENCE:
        verdict, direction = ("worse", "higher") if difference.high < 0 else ("better", "lower")
        magnitudes = sorted(map(abs, difference))
        decimals = 4 if magnitudes[0] < MIN_VISIBLE_DIFFERENCE else 3
        low, middle, high = (f"{magnitude:.{decimals}f}" for magnitude in magnitudes)
        sentence = f"{subject} is {verdict} by {middle} (interval {low} to {high})"
        if reference > 0.999:  # a fraction of almost no error is meaningless
            return f"{sentence}."
        change = abs(compute_error_increase(difference.value))
        change_text = f"{change:,.1%}" if change < 0.02 else f"{change:,.0%}"
        return f"{sentence}: its {ERROR_NAMES[metric]} is {change_text} {direction}."
    change = max(compute_error_increase(difference.low), -compute_error_increase(difference.high))
    is_close = bound < MAX_SCORE_DIFFERENCE and change <= MAX_RELATIVE_ERROR_DIFFERENCE * exponent
    if (is_close or bound < NEGLIGIBLE_SCORE_DIFFERENCE) and bound < abs(reference) / 4:
        return f"{subject} does about as well."
    low, high = (
        f"{end:.3f}" if end >= MIN_VISIBLE_DIFFERENCE else "under 0.001"
        for end in (-difference.low, difference.high)
    )
    return (
        f"The test rows are too few to say which is better: {subject.lower()} may be anywhere from "
        f"{low} worse to {high} better."
    )


def list_notes(fit: HoldoutFit) -> list[str]:
    """Return the decisions that the report made about the input, including what it dropped."""
    data = fit.data
    task = "as classes" if data.is_classification else "as a number"
    notes = [f"{data.options.target} is predicted {task}, because {data.task_reason}.", *data.notes]
    if dropped_columns := get_dropped_columns(fit):
        listing = "; ".join(f"{name} ({reason})" for name, reason in dropped_columns.items())
        notes.append(f"Dropped columns: {listing}.")
    if DropReason.IDENTIFIER in dropped_columns.values():
        notes.append("To use a column that was taken for an identifier, name it with --keep.")
    for column in fit.model.schema_.used:
        category_count = data.table[column.name].nunique() if column.kind == "category" else 0
        pooled_fraction = column.other_fraction / max(1 - column.missing_fraction, 1e-9)
        if category_count > 2 * len(column.levels) or pooled_fraction > 0.5:
            notes.append(
                f"{column.name} has {category_count:,} categories. The rare ones, with "
                f"{format_percent(pooled_fraction)} of its values, were pooled into one."
            )
    notes += fit.warning_notes
    if data.options.refit:
        notes.append(
            "The saved model has the tested model's terms, with weights refitted on all rows. "
            "The scores are from before the refit."
        )
    return notes


def get_dropped_columns(fit: HoldoutFit) -> dict[str, DropReason]:
    """Return the columns dropped in preparation or by the fit, in the table's order."""
    reasons = {column.name: column.reason for column in fit.model.schema_.columns if column.reason}
    reasons |= fit.data.dropped_columns
    return {name: reasons[name] for name in fit.data.table if name in reasons}
