"""The JSON specification from which `widgets.js` builds the what-if form."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from xnn_lib.explanations.rendering.model_view import ModelView
from xnn_lib.rules.rule import Condition, Slope, format_value
from xnn_lib.tables.columns import Column
from xnn_lib.tables.value_parsing import list_unit_spellings


def make_form_spec(model: Any, examples: pd.DataFrame) -> dict[str, Any]:
    view: ModelView = model.build_view()
    scorecard = view.scorecard
    values = model.schema_.parse_table(examples)
    columns = [effect.column for effect in view.marginal_effects]  # by decreasing importance
    classes = model.classes_.tolist() if is_classifier(model) else []
    has_threshold = bool(classes) and model.threshold is not None
    example_specs = []
    for i, label in enumerate(examples.index):
        inputs = [_format_input(column, values[column.name][i]) for column in columns]
        example_specs.append({"name": str(label), "inputs": inputs})
    return {
        "columns": [_serialize_column(column, view) for column in columns],
        "rules": [
            {
                "text": str(rule),
                "weight": scorecard.weights[i].item(),
                "output": scorecard.output_indices[i].item(),
                "factors": [_serialize_factor(factor, columns) for factor in rule.factors],
                "means": scorecard.subset_means[i],
            }
            for i, rule in enumerate(scorecard.rules)
        ],
        "targetName": view.target_name,
        "typicalScores": scorecard.mean_scores.tolist(),
        "decimals": view.decimals,
        "exposureName": view.exposure_name,
        "note": " ".join(view.notes),
        "baseline": scorecard.intercepts.tolist(),
        "link": scorecard.link,
        "hasFloor": scorecard.has_floor,
        "hasCeiling": scorecard.has_ceiling,
        "outputs": list(map(str, view.outputs)),
        "classes": list(map(str, classes)) or None,
        "isScoreOfFirstClass": len(classes) == 2 and view.outputs == classes[:1],
        "positiveIndex": classes.index(model.positive) if has_threshold else None,
        "threshold": model.threshold if has_threshold else None,
        "examples": example_specs,
    }


def _serialize_column(column: Column, view: ModelView) -> dict[str, Any]:
    return {
        "name": column.name,
        "scale": column.value_type,
        "levels": column.levels if column.kind == "category" else None,
        "specification": None if column.kind == "category" else column.specification,
        "unitSpellings": list_unit_spellings(column.specification.get("unit", "")),
        "maxMagnitude": column.max_magnitude,
        "expectedInput": _describe_expected_input(column),
        "specialCodes": column.special_codes,
        "imputedValue": view.scorecard.imputed_values.get(column.name),
        "missingText": view.describe_missing_value(column.name),
        "usualRange": column.typical_range,
        "usualRangeText": " to ".join(format_value(column, x) for x in column.typical_range or ()),
    }


def _describe_expected_input(column: Column) -> str:
    if column.value_type == "duration":
        return "hours and minutes, such as 1:30"
    if column.kind == "date" and column.notation.has_time_zone:
        return "a time with its zone, such as 2024-12-31 08:00 UTC"
    if column.kind == "date":
        return "a date, such as 2024-12-31"
    if column.notation.unit == "%":
        return "a percentage or a fraction, such as 12% or 0.12"
    return "a number with no thousands separator, such as 15000 or 1.2340"


def _serialize_factor(factor: Condition | Slope, columns: list[Column]) -> dict[str, Any]:
    spec: dict[str, Any] = {
        "columnIndex": columns.index(factor.column),
        "activationIfMissing": float(factor.compute_activation(np.array([np.nan]))[0]),
    }
    if isinstance(factor, Slope):
        return spec | {"operator": "slope", "value": [factor.zero_at, factor.one_at]}
    if factor.column.kind == "category":
        holds_by_code = factor.match_rows(np.arange(factor.column.other_code + 1.0))
        return spec | {"operator": "levels", "value": holds_by_code.tolist()}
    return spec | {"operator": factor.operator, "value": factor.value}


def _format_input(column: Column, value: float) -> str:
    """Return text that the form parses back to `value`; for a category, an option's index."""
    if column.kind == "category":
        return str(column.other_code + 1 if np.isnan(value) else int(value))
    if np.isnan(value):
        return ""
    if column.kind == "date" and column.notation.has_time_zone:
        return f"{np.datetime64(int(value), 's')} UTC".replace("T", " ", 1)
    text = format_value(column, value)
    max_without_unit = column.specification.get("max_without_unit")
    if max_without_unit and abs(value) > max_without_unit:
        return f"{Decimal(text).scaleb(2):f}%"
    # Append a zero to "1.234", whose point could otherwise be a thousands separator.
    return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", text)
