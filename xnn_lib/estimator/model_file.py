"""The model file: one safetensors file, whose header holds a JSON document. Nothing is pickled.

A model's `_build_state` returns the content. Keys are written out here, so that renaming an
attribute changes no file. A change to a released format needs a new `FORMAT_VERSION` and a step in
`migration.py`.
"""

import datetime
import hashlib
import json
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy

from xnn_lib.atomic_writes import write_atomically
from xnn_lib.errors import InputError
from xnn_lib.estimator.migration import Tensors, migrate_format_1, migrate_format_2
from xnn_lib.rules.rule import Condition, Rule, Slope
from xnn_lib.tables.columns import Column, DropReason
from xnn_lib.tables.format_inference import Notation
from xnn_lib.tables.schema import Schema

FORMAT_VERSION = 3
State = dict[str, Any]  # the JSON document, with any arrays of weights under "tensors"
SAVED_REASONS = {
    None: None,
    DropReason.EMPTY: "empty",
    DropReason.CONSTANT: "constant",
    DropReason.IDENTIFIER: "identifier",
    DropReason.MOSTLY_UNIQUE: "mostly_unique",
    DropReason.RARE_LEVELS: "rare_levels",
    DropReason.FREE_TEXT: "free_text",
    DropReason.ROW_NUMBER: "row_number",
    DropReason.DROPPED_BY_USER: "dropped",
    DropReason.HOLDOUT_KEY: "holds_out",
    DropReason.WEIGHT: "weight",
    DropReason.EXPOSURE: "exposure",
}
# The attribute of `Column`, and of `Notation`, that each saved key holds.
COLUMN_ATTRIBUTES = {
    "name": "name",
    "kind": "kind",
    "storage": "storage",
    "gap_share": "missing_fraction",
    "other_share": "other_fraction",
    "special": "special_codes",
    "special_share": "special_fraction",
}
NOTATION_ATTRIBUTES = {
    "format": "format",
    "unit": "unit",
    "grouped": "has_thousands_separators",
    "whole": "is_integer",
    "percent": "percent_value",
    "short_years": "has_two_digit_years",
    "layouts": "extra_date_formats",
    "zoned": "has_time_zone",
    "folds_spelling": "folds_spelling",
}
# For the keys that earlier formats lack.
NOTATION_DEFAULTS = {"unit": "", "whole": False, "short_years": False, "layouts": (), "zoned": None}


def write_state(path: Path, state: State) -> None:
    document = dict(state)
    tensors = document.pop("tensors", {})
    text = json.dumps(_encode_json_value(document), allow_nan=False)
    header = {"format": "xnn", "version": str(FORMAT_VERSION), "model": text}
    header["sha256"] = _compute_checksum(text, tensors, FORMAT_VERSION)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(safetensors.numpy.save(tensors, header))


def read_state(path: Path) -> State:
    """Verify a file's checksum, and return its state, migrated to the current format."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            if header.get("format") != "xnn":
                raise InputError(f"{path.name} holds tensors, but is not a model of this library.")
            version = _read_version(path, header)
            tensors = {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError:
        raise InputError(f"{path.name} is truncated, or is not a model file.") from None
    text = header.get("model", "")
    if header.get("sha256") != _compute_checksum(text, tensors, version):
        raise InputError(f"{path.name} is damaged: its checksum is wrong. Copy or save it again.")
    if version < 2:
        text, tensors = migrate_format_1(text, tensors)
    if version < 3:
        text = migrate_format_2(text)
    return json.loads(text, object_hook=_decode_json_object) | {"tensors": tensors}


def serialize_schema(schema: Schema, required_columns: Sequence[Column]) -> State:
    """Return the saved form. Only `required_columns` keep their categories and ranges."""
    required = {column.name for column in required_columns}
    columns = [_serialize_column(column, column.name in required) for column in schema.columns]
    return {"columns": columns, "named": schema.has_column_names}


def deserialize_schema(state: State) -> Schema:
    return Schema(tuple(map(_deserialize_column, state["columns"])), state["named"])


def serialize_rule(rule: Rule) -> list[State]:
    return [_serialize_condition(condition) for condition in rule.factors]


def deserialize_rule(state: list[State], schema: Schema) -> Rule:
    columns = dict(zip(schema.names, schema.columns))
    return Rule(tuple(_deserialize_condition(entry, columns[entry["column"]]) for entry in state))


def _read_version(path: Path, header: dict[str, str]) -> int:
    version = header.get("version", "")
    if not version.isdecimal():
        raise InputError(f"{path.name} is damaged: its version is {version!r}, not an integer.")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path.name} has format version {version}, which is newer than this release's "
            f"{FORMAT_VERSION}. Upgrade xnn-lib."
        )
    return int(version)


def _serialize_column(column: Column, is_required: bool) -> State:
    notation = {key: getattr(column.notation, name) for key, name in NOTATION_ATTRIBUTES.items()}
    return {key: getattr(column, name) for key, name in COLUMN_ATTRIBUTES.items()} | {
        "usual": column.typical_range if is_required else None,
        "levels": list(column.levels) if is_required else [],
        "reason": SAVED_REASONS[column.reason],
        "notation": notation,
    }


def _deserialize_column(state: State) -> Column:
    reasons = {saved_name: reason for reason, saved_name in SAVED_REASONS.items()}
    notation = NOTATION_DEFAULTS | state["notation"]
    return Column(
        **{name: state[key] for key, name in COLUMN_ATTRIBUTES.items()},
        typical_range=state["usual"],
        levels=tuple(state["levels"]),
        reason=reasons[state["reason"]],
        notation=Notation(**{name: notation[key] for key, name in NOTATION_ATTRIBUTES.items()}),
    )


def _serialize_condition(condition: Condition | Slope) -> State:
    if isinstance(condition, Slope):
        comparison = {"operator": "slope", "value": (condition.zero_at, condition.one_at)}
    else:
        comparison = {"operator": condition.operator, "value": condition.value}
    return {"column": condition.column.name, **comparison, "or_missing": condition.or_missing}


def _deserialize_condition(state: State, column: Column) -> Condition | Slope:
    value = state["value"]
    if state["operator"] == "slope":
        return Slope(column, zero_at=value[0], one_at=value[1], or_missing=state["or_missing"])
    return Condition(column, state["operator"], value, or_missing=state["or_missing"])


def _compute_checksum(text: str, tensors: Tensors, version: int) -> str:
    digest = hashlib.sha256(text.encode("utf-8"))
    for name, tensor in sorted(tensors.items()):
        if version >= 3:
            digest.update(json.dumps([name, tensor.dtype.str, tensor.shape]).encode("utf-8"))
        digest.update(tensor.tobytes())
    return digest.hexdigest()


def _encode_json_value(value: Any) -> Any:
    """Convert `value` to JSON types. A type that JSON lacks becomes {"$tag": content}."""
    match value:
        case np.datetime64():
            return {"$timestamp": str(value)}
        case np.generic():
            return _encode_json_value(value.item())
        case float() if not np.isfinite(value):
            return {"$float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | set() | range() | pd.Index():
            return [_encode_json_value(item) for item in value]
        case tuple():
            return {"$tuple": _encode_json_value(list(value))}
        case dict() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: _encode_json_value(item) for key, item in value.items()}
        case dict():
            return {"$dict": [_encode_json_value(list(pair)) for pair in value.items()]}
        case np.ndarray():
            return {"$array": [value.dtype.str, _encode_json_value(list(value))]}
        case pd.DataFrame():
            columns = {name: column.to_numpy() for name, column in value.items()}
            return {"$frame": _encode_json_value([value.index.name, columns])}
        case datetime.datetime():
            return {"$timestamp": value.isoformat()}
        case datetime.date():
            return {"$date": value.isoformat()}
        case Decimal():
            return {"$decimal": str(value)}
        case pd.Interval():
            return {"$interval": _encode_json_value([value.left, value.right, value.closed])}
        case np.random.RandomState():
            return None
    raise InputError(
        f"A {type(value).__name__} cannot be saved. Use text or numbers for {value!r}."
    )


_DECODERS: dict[str, Callable] = {
    "$float": float,
    "$tuple": tuple,
    "$dict": dict,
    "$decimal": Decimal,
    "$timestamp": pd.Timestamp,
    "$date": datetime.date.fromisoformat,
    "$interval": lambda parts: pd.Interval(*parts),
    "$array": lambda parts: np.fromiter(parts[1], dtype=parts[0], count=len(parts[1])),
    "$frame": lambda parts: pd.DataFrame(parts[1]).rename_axis(parts[0]),
}


def _decode_json_object(value: dict[str, Any]) -> Any:
    tag = next(iter(value), "")
    return _DECODERS[tag](value[tag]) if tag in _DECODERS else value
