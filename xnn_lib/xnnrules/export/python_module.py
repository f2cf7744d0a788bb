"""Export a scorecard as a readable Python module that needs only the standard library."""

import ast
import inspect
from typing import Any

import numpy as np

from xnn_lib.rules.rule import Condition, Slope
from xnn_lib.rules.scorecard import Scorecard
from xnn_lib.tables import category_levels, value_parsing
from xnn_lib.xnnrules.export import python_runtime
from xnn_lib.xnnrules.export.target_description import TargetDescription, quote_for_comment

CLASSIFIER_SOURCE = """def probabilities(row):
    logits = compute_scores(row) if len(CLASSES) > 2 else [0, *compute_scores(row)]
    odds = [exp(logit - max(logits)) for logit in logits]
    return {label: value / sum(odds) for label, value in zip(CLASSES, odds)}


def predict(row):
    by_class = probabilities(row)
    if THRESHOLD is not None and by_class.pop(POSITIVE_CLASS) >= THRESHOLD:
        return POSITIVE_CLASS
    return max(by_class, key=by_class.get)"""


def generate_module(scorecard: Scorecard, target: TargetDescription) -> str:
    """Return the source of model.py. All its sections share one namespace."""
    imports = {"import functools", "from math import exp, inf"}
    definitions = []
    for source in map(inspect.getsource, [python_runtime, value_parsing, category_levels]):
        statements = ast.parse(source).body
        nodes = [node for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
        imports |= set(map(ast.unparse, nodes))
        definitions.append("\n".join(source.splitlines()[nodes[-1].end_lineno :]))
    sections = [
        _format_header(target, [line for line in sorted(imports) if "xnn_lib" not in line]),
        _format_compute_scores(scorecard),
        _format_classifier(target) if target.classes else _format_regressor(scorecard, target),
        _format_get_columns(scorecard),
        "# The rest is a copy of the library's code for reading values.",
    ]
    return "\n\n\n".join(section.strip() for section in sections + definitions) + "\n"


def _format_header(target: TargetDescription, imports: list[str]) -> str:
    lines = [
        "# A row is a dictionary from each column's name to its value, or to its text in a file.",
        f"# score(row): {target.describe_score()}",
        f"# predict(row): {target.describe_prediction()}",
    ]
    if target.classes:
        lines.append("# probabilities(row): the probability of each class")
    if target.exposure_name:
        name = quote_for_comment(target.exposure_name)
        lines.append(f"# Both read {name} from the row, unless given exposure=.")
    return "\n".join([*lines, "", "from __future__ import annotations", *imports])


def _format_literal(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return repr(value if isinstance(value, str | int | float | None) else str(value))


def _format_compute_scores(scorecard: Scorecard) -> str:
    lines = [
        '"""Return each output\'s intercept, plus each term times its weight: the whole model."""',
        "x = read_row(row, get_columns())",
        f"scores = {scorecard.intercepts.tolist()}",
    ]
    for rule, output, weight in scorecard.terms:
        if any(factor.column.value_type in ("date", "duration") for factor in rule.factors):
            lines.append(f"# {quote_for_comment(rule)}")  # the code has these values in seconds
        product = " * ".join(map(_format_factor, rule.factors))
        lines.append(f"scores[{output}] += {float(weight)!r} * {product}")
    return "\n    ".join(["def compute_scores(row):", *lines, "return scores"])


def _format_factor(factor: Condition | Slope) -> str:
    value = f"x[{factor.column.name!r}]"
    special_codes = list(factor.column.special_codes)
    if isinstance(factor, Slope):
        option = ", if_missing=1" if factor.or_missing else ""
        slope = f"evaluate_slope({value}, {float(factor.zero_at)}, {float(factor.one_at)}{option})"
        return f"({value} not in {special_codes}) * {slope}" if special_codes else slope
    operator = factor.operator
    if operator in ("missing", "present"):
        test = f"{value} is {'None' if operator == 'missing' else 'not None'}"
    elif operator == "=":
        test = f"{value} == {float(factor.value)!r}"
    elif operator in ("in", "not in"):
        levels = [*factor.value] if operator == "in" else [*factor.value, None]
        test = f"{value} {operator} {levels!r}"
    else:
        test = f"is_in_interval({value}, {float(factor.bounds[0])}, {float(factor.bounds[1])})"
    if special_codes and operator not in ("=", "missing"):
        test += f" and {value} not in {special_codes}"
    return f"({test} or {value} is None)" if factor.or_missing else f"({test})"


def _format_classifier(target: TargetDescription) -> str:
    is_binary = len(target.classes) <= 2
    score = "compute_scores(row)[0]" if is_binary else "dict(zip(CLASSES, compute_scores(row)))"
    return (
        f"CLASSES = [{', '.join(map(_format_literal, target.classes))}]\n"
        f"POSITIVE_CLASS = {_format_literal(target.positive)}\n"
        f"THRESHOLD = {_format_literal(target.threshold)}\n\n\n"
        f"def score(row):\n    return {score}\n\n\n{CLASSIFIER_SOURCE}"
    )


def _format_regressor(scorecard: Scorecard, target: TargetDescription) -> str:
    score = "exp(compute_scores(row)[0])" if scorecard.link == "log" else "compute_scores(row)[0]"
    if scorecard.has_floor:
        score = f"max({score}, 0.0)"
    if scorecard.has_ceiling:
        score = f"min({score}, 1.0)"
    if target.exposure_name:
        score += f" * read_exposure(row, {target.exposure_name!r}, exposure)"
    parameters = "row, exposure=None" if target.exposure_name else "row"
    return f"def score({parameters}):\n    return {score}\n\n\npredict = score"


def _format_get_columns(scorecard: Scorecard) -> str:
    lines = ['"""Return each column\'s reader, and the value that is imputed if one is missing."""']
    lines.append("return {")
    for name, column in scorecard.columns.items():
        imputed: Any = scorecard.imputed_values.get(name)
        arguments = [f"{key}={value!r}" for key, value in column.specification.items()]
        if column.kind == "category":
            reader = f"make_category_reader({', '.join(arguments)})"
            imputed = None if imputed is None else column.levels[int(imputed)]
        else:
            reader = f"make_number_reader({', '.join([repr(column.value_type), *arguments])})"
        lines.append(f"    {name!r}: ({reader}, {_format_literal(imputed)}),")
    return "\n    ".join(["@functools.cache\ndef get_columns():", *lines, "}"])
