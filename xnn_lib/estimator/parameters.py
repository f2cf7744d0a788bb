"""Constraints on constructor parameters. Each estimator class lists its own in one table."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from xnn_lib.errors import InputError


@dataclass(frozen=True)
class Constraint:
    """A set of valid values. `first | second` is the union of two."""

    description: str  # completes "Parameter 'name' must be ..."
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Constraint") -> "Constraint":
        description = f"{self.description} or {other.description}"
        return Constraint(description, lambda value: self.accepts(value) or other.accepts(value))

    def check_value(self, name: str, value: Any) -> None:
        """Raise an `InputError` unless `value` is valid for the parameter `name`."""
        if not self.accepts(value):
            raise InputError(f"Parameter {name!r} must be {self.description}; got {value!r}.")


ConstraintTable = Mapping[str, Constraint]


def require_type(description: str, *types: type) -> Constraint:
    return Constraint(description, lambda value: isinstance(value, types))


def require_integer(minimum: int, maximum: float = math.inf) -> Constraint:
    """Accept an integer from `minimum` to `maximum`, inclusive."""
    bounds = f">= {minimum}" if maximum == math.inf else f"in [{minimum}, {maximum}]"
    description = f"an integer {bounds}"
    return Constraint(description, lambda x: _is_number(x, Integral) and minimum <= x <= maximum)


def require_number(minimum: float, maximum: float = math.inf, brackets: str = "[]") -> Constraint:
    """Accept a finite number. `brackets` is interval notation: "[)" excludes `maximum`."""
    excluded = [bound for bound, bracket in zip((minimum, maximum), brackets) if bracket in "()"]
    bounds = f"in {brackets[0]}{minimum}, {maximum}{brackets[1]}"
    if maximum == math.inf:
        bounds = f"{'>' if brackets[0] == '(' else '>='} {minimum}"
    return Constraint(
        f"a number {bounds}",
        lambda x: _is_number(x, Real) and minimum <= x <= maximum and x not in excluded,
    )


def require_option(*options: str) -> Constraint:
    listing = ", ".join(map(repr, options))
    description = listing if len(options) == 1 else f"one of {listing}"
    return Constraint(description, lambda value: isinstance(value, str) and value in options)


def require_sequence(item: Constraint) -> Constraint:
    return Constraint(
        f"a non-empty list in which each item is {item.description}",
        lambda x: isinstance(x, list | tuple) and len(x) > 0 and all(map(item.accepts, x)),
    )


def _is_number(value: Any, number_type: Any) -> bool:
    return isinstance(value, number_type) and not isinstance(value, bool) and abs(value) < math.inf


def _is_column_selection(value: Any) -> bool:
    """Exclude a mapping, whose values would be ignored, and an iterator, which is read once."""
    return isinstance(value, Collection) and not isinstance(value, Mapping)


NONE = require_type("None", type(None))
BOOLEAN = require_type("a boolean", bool, np.bool_)
RANDOM_STATE = require_integer(0, 2**32 - 1) | require_type("a RandomState", np.random.RandomState)
COLUMN_SELECTION = Constraint("a list of column names, indices or booleans", _is_column_selection)
# A torch.device is accepted by its text, so that this module does not import torch.
DEVICE = Constraint(
    "'auto', 'cpu', 'cuda' or 'cuda:N'",
    lambda value: bool(re.fullmatch(r"auto|(cpu|cuda)(:\d+)?", str(value))),
)


def check_parameters(estimator: Any) -> None:
    """Check `estimator` against the `PARAMETER_CONSTRAINTS` of its class and its base classes."""
    for name, constraint in collect_constraints(type(estimator)).items():
        constraint.check_value(name, getattr(estimator, name))


def collect_constraints(estimator_class: type) -> dict[str, Constraint]:
    """Merge the tables of a class hierarchy. A subclass's entry overrides its base's."""
    tables = (vars(cls).get("PARAMETER_CONSTRAINTS", {}) for cls in estimator_class.__mro__[::-1])
    return {name: constraint for table in tables for name, constraint in table.items()}
