"""Convert a fitted XNNRules model's parts to and from the saved format.

The keys are the format, which the manual lists. They do not depend on any attribute's name.
"""

from xnn_lib.estimator import model_file
from xnn_lib.rules.scorecard import Scorecard
from xnn_lib.tables.schema import Schema
from xnn_lib.xnnrules.prediction_intervals import ErrorQuantiles

# Each saved key, and the attribute that it holds.
SCORECARD_KEYS = {
    "rules": "rules",
    "outputs": "output_indices",
    "weights": "weights",
    "baseline": "intercepts",
    "fills": "imputed_values",
    "means": "subset_means",
    "approximate": "is_approximate",
    "importances": "importances",
    "link": "link",
    "floor": "has_floor",
    "ceiling": "has_ceiling",
}
ERROR_KEYS = {
    "centres": "group_centers",
    "quantiles": "quantiles",
    "relative": "is_relative",
    "whole": "is_integer",
    "never_negative": "is_non_negative",
    "at_most_one": "is_proportion",
}
PAIR_LIST_KEYS = ("fills", "importances")  # mappings that are saved as lists of [key, value]


def serialize_scorecard(scorecard: Scorecard) -> model_file.State:
    state = {key: getattr(scorecard, name) for key, name in SCORECARD_KEYS.items()}
    state["rules"] = [model_file.serialize_rule(rule) for rule in scorecard.rules]
    return state | {key: list(map(list, state[key].items())) for key in PAIR_LIST_KEYS}


def deserialize_scorecard(state: model_file.State, schema: Schema) -> Scorecard:
    state = {"ceiling": False} | state  # absent before format 3
    state["rules"] = tuple(model_file.deserialize_rule(rule, schema) for rule in state["rules"])
    state |= {key: dict(state[key]) for key in PAIR_LIST_KEYS}
    return Scorecard(**{name: state[key] for key, name in SCORECARD_KEYS.items()})


def serialize_errors(errors: ErrorQuantiles) -> model_file.State:
    return {key: getattr(errors, name) for key, name in ERROR_KEYS.items()}


def deserialize_errors(state: model_file.State) -> ErrorQuantiles:
    state = {"at_most_one": False} | state  # absent before format 3
    return ErrorQuantiles(**{name: state[key] for key, name in ERROR_KEYS.items()})
