"""Inspect the target: classification or regression, its missing values, and the positive class."""

import re
from typing import Any

import pandas as pd

from xnn_lib.errors import InputError, suggest_choice
from xnn_lib.files.headers import normalize_header
from xnn_lib.report.report_options import MIN_GROUP_SIZE, ReportOptions
from xnn_lib.tables.category_levels import format_level
from xnn_lib.tables.value_parsing import is_missing_text
from xnn_lib.xnnrules.outliers import find_placeholders

MAX_CLASS_COUNT = 50
MAX_INTEGER_CLASS_COUNT = 10  # a numeric target with more distinct values is a regression


def infer_task(y: pd.Series, options: ReportOptions) -> tuple[bool, str]:
    """Return whether the task is classification, and the reason for the report's notes."""
    is_numeric = y.dtype.kind in "iuf"
    value_count = y.nunique()
    if y.dtype.kind in "Mm":
        raise InputError(f"The target {y.name!r} holds dates. Predict a class or a number instead.")
    if value_count < 2:
        raise InputError(f"The target {y.name!r} has only one value, and needs at least two.")
    if options.task not in ("", "classification", "regression"):
        raise InputError(f"--task must be classification or regression; got {options.task!r}.")
    is_declared_categorical = options.task == "classification" or y.name in options.categorical
    if is_declared_categorical and (options.exposure or options.link):
        raise InputError("--exposure and --link are for regression; you asked for classification.")
    if options.task == "regression" or options.exposure or options.link:
        if not is_numeric:
            raise InputError(f"A regression needs numbers, but the target {y.name!r} holds text.")
        return False, "you asked for that"
    if is_declared_categorical or not is_numeric:
        return True, "you asked for that" if is_declared_categorical else "it holds categories"
    if value_count == 2:
        return True, "it takes only 2 values"
    if value_count <= MAX_INTEGER_CLASS_COUNT and not (y % 1).any():
        return True, (
            f"it takes only {value_count} values. If it is a count, add --task regression to "
            "predict the number, or --exposure for counts over unequal periods"
        )
    return False, f"it has {value_count:,} different values"


def find_missing_markers(y: pd.Series, options: ReportOptions) -> list:
    """Return the target values that denote a missing value, such as 99,999,999 or "NA".

    "None" is a class, and so is "-" in a target that also has "+".
    """
    values = y.dropna()
    if y.dtype.kind in "iuf" and values.nunique() > 1:
        is_classification, _ = infer_task(values, options)
        if not is_classification:
            return values[find_placeholders(values.to_numpy(float))].tolist()
    sign_pattern = "|-+" if "+" in values.to_numpy(object) else ""
    class_pattern = rf"(?i:none|unknown|missing)|\*+|#.*[a-z].*{sign_pattern}"
    texts = [text for text in values.unique() if isinstance(text, str) and is_missing_text(text)]
    return [text for text in texts if not re.fullmatch(class_pattern, text.strip())]


def drop_rare_classes(table: pd.DataFrame, target: str, notes: list[str]) -> pd.DataFrame:
    """Check the classes, and drop those under MIN_GROUP_SIZE rows. Append to `notes`."""
    counts = table[target].value_counts().loc[lambda counts: counts > 0]
    if len(counts) > MAX_CLASS_COUNT:
        raise InputError(
            f"The target {target!r} has {len(counts):,} classes, and the limit is "
            f"{MAX_CLASS_COUNT}. Is it the right column? If so, merge the rare classes."
        )
    rare_counts = counts[counts < MIN_GROUP_SIZE]
    if len(counts) - len(rare_counts) < 2:
        requirement = f"two classes of {MIN_GROUP_SIZE} or more rows"
        raise InputError(f"The target {target!r} needs {requirement}.")
    if rare_counts.empty:
        return table
    labels = ", ".join(repr(format_level(label)) for label in rare_counts.index)
    subject = f"{rare_counts.sum()} row(s) of classes under {MIN_GROUP_SIZE} rows"
    notes.append(f"{subject} were dropped: {labels}.")
    return table[~table[target].isin(rare_counts.index)].reset_index(drop=True)


def choose_positive_class(y: pd.Series, table: pd.DataFrame, options: ReportOptions) -> Any:
    """Return the label that `options.positive` names, or else the rarest label by weight."""
    counts = table[options.weight].groupby(y).sum() if options.weight else y.value_counts()
    if not 0 <= options.threshold < 1:
        raise InputError(f"--threshold must be between 0 and 1; got {options.threshold}.")
    labels = sorted(counts.index.tolist(), reverse=True)
    if not options.positive:
        return min(labels, key=counts.to_dict().__getitem__)
    for normalize in (str, normalize_header):  # an exact match has priority
        for label in labels:
            if normalize(format_level(label)) == normalize(options.positive):
                return label
    hint = suggest_choice(options.positive, map(str, labels))
    raise InputError(f"--positive must be a class of {y.name!r}; got {options.positive!r}. {hint}")
