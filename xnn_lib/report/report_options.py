"""The options of a report. `parse_options` is the only function that reads their text forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from xnn_lib.errors import InputError
from xnn_lib.files.headers import find_header
from xnn_lib.tables.category_levels import format_level

MIN_GROUP_SIZE = 10  # for privacy, a report shows nothing that describes fewer rows
COLUMN_OPTIONS = ("weight", "exposure", "group", "date")
COLUMN_LIST_OPTIONS = ("drop", "keep", "categorical", "by")


@dataclass(frozen=True)
class ReportOptions:
    """The options that `xnn report --help` describes. An empty value selects the default."""

    target: str
    task: str = ""
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    monotone: Mapping[str, int] = field(default_factory=dict)
    special: Mapping[str, list[float]] = field(default_factory=dict)
    weight: str = ""
    exposure: str = ""
    link: str = ""
    refit: bool = False
    max_rules: int = 50
    max_conditions: int = 3
    group: str = ""
    date: str = ""
    by: Sequence[str] = ()
    positive: str = ""
    threshold: float = 0.0
    show_rows: bool = False
    decimal: str = ""
    dates: str = ""
    sheet: str = ""
    encoding: str = ""
    seed: int = 0
    device: str = "auto"


def parse_options(target: Any, **options: Any) -> ReportOptions:
    """Convert the arguments of `make_report` to the types of the fields of `ReportOptions`.

    `monotone` and `special` are mappings, or lists of COLUMN=VALUE texts as a command line or a
    notebook parameter supplies them.
    """
    monotone = {}
    for name, value in _parse_assignments(options.get("monotone")):
        direction = _to_numbers(value)
        if not name or direction not in ([1], [-1]):
            raise InputError(f"--monotone takes COLUMN=1 or COLUMN=-1; got {value!r} for {name!r}.")
        monotone[name] = int(direction[0])
    special = {}
    for name, value in _parse_assignments(options.get("special")):
        codes = _to_numbers(value)
        if not name or not codes or np.isnan(codes).any():
            raise InputError(f"--special takes COLUMN=NUMBER,NUMBER; got {value!r} for {name!r}.")
        special[name] = codes
    options |= {"monotone": monotone, "special": special}
    options |= {key: _to_names(options.get(key)) for key in COLUMN_LIST_OPTIONS}
    positive = options.get("positive")
    options["positive"] = "" if positive is None else format_level(positive)
    options["threshold"] = options.get("threshold") or 0.0
    return ReportOptions(str(target), **options)


def resolve_column_names(options: ReportOptions, headers: list[str]) -> ReportOptions:
    """Return `options` with each column name replaced by the header that it matches."""
    target = find_header(options.target, headers)
    resolved: dict[str, Any] = {}
    for key in COLUMN_OPTIONS:
        name = getattr(options, key)
        resolved[key] = "" if name in ("", None) else find_header(str(name), headers)
        if resolved[key] == target:
            raise InputError(f"--{key} must be a column other than the target; got {target!r}.")
    for key in COLUMN_LIST_OPTIONS:
        resolved[key] = []
        for text in getattr(options, key):
            names = [text] if text in headers else text.split(",")
            resolved[key] += [find_header(name.strip(), headers) for name in names if name.strip()]
    for key in ("monotone", "special"):
        items = getattr(options, key).items()
        resolved[key] = {find_header(name, headers): value for name, value in items}
    resolved["drop"] = [name for name in resolved["drop"] if name != target]
    return replace(options, target=target, **resolved)


def _parse_assignments(assignments: Any) -> list[tuple[str, Any]]:
    """Return (column, value) pairs. The column is "" for a text without "="."""
    if isinstance(assignments, Mapping):
        return [(str(name), value) for name, value in assignments.items()]
    parts = (text.rpartition("=") for text in _to_names(assignments))
    return [(name, value) for name, _, value in parts]


def _to_names(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names or ()]


def _to_numbers(values: Any) -> list[float]:
    """Convert a number, a sequence or comma-separated text. An invalid item becomes NaN."""
    items = values.split(",") if isinstance(values, str) else np.ravel(values)
    return pd.to_numeric(pd.Series(items), errors="coerce").astype(float).tolist()
