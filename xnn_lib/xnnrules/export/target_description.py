"""What an exported scorecard predicts, and how the export's header describes it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TargetDescription:
    """What an export needs to know of a model, besides its scorecard.

    Attributes:
        target_name (str): The predicted column.
        classes (Sequence): The class labels; empty for a regression.
        positive (Any): The class that `threshold` applies to.
        threshold (float | None): The minimum probability at which `positive` is predicted.
        exposure_name (str | None): The exposure column of the training table.
        column_names (Sequence[str]): All the columns of the training table.
    """

    target_name: str
    classes: Sequence[Any] = ()
    positive: Any = None
    threshold: float | None = None
    exposure_name: str | None = None
    column_names: Sequence[str] = ()

    def describe_score(self) -> str:
        target = quote_for_comment(self.target_name)
        if not self.classes:
            return f"the predicted {target}"
        if len(self.classes) > 2:
            return f"a score for each class of {target}; the highest is the most probable"
        first, second = map(quote_for_comment, self.classes)
        return f"the log-odds that {target} is {second}, and not {first}"

    def describe_prediction(self) -> str:
        if not self.classes:
            return "the same as the score"
        if self.threshold is None:
            return "the most probable class"
        condition = f"where its probability is {self.threshold:g} or more"
        label = quote_for_comment(self.positive)
        return f"{label} {condition}, and elsewhere the most probable other class"


def quote_for_comment(value: Any) -> str:
    """Quote a user's text on one line, so that it cannot end the comment that contains it."""
    text = json.dumps(str(value), ensure_ascii=False)
    return "".join(character if character.isprintable() else " " for character in text)
