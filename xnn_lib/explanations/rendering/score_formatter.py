"""Format the scores and contributions of an XNNRules model according to its link function."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xnn_lib.explanations.rendering.number_formatting import format_number
from xnn_lib.rules.rule import format_value
from xnn_lib.rules.scorecard import Scorecard

MAX_DECIMALS = 30
APPROXIMATION_NOTE = "These contributions are approximate: the model was saved by release 0.1.0."


@dataclass(frozen=True)
class ScoreFormatter:
    scorecard: Scorecard
    target_name: str
    outputs: list

    @cached_property
    def decimals(self) -> int:
        """The number of decimals to display; with the identity link, that of the weights."""
        scorecard = self.scorecard
        if scorecard.link != "identity":
            return 2
        weights = scorecard.weights if len(scorecard.weights) else scorecard.intercepts
        for decimals in range(MAX_DECIMALS):
            if np.allclose(weights.round(decimals), weights, rtol=1e-9, atol=0):
                return decimals
        return MAX_DECIMALS

    @property
    def scale_label(self) -> str:
        """The name of the quantity to which contributions are added."""
        if self.scorecard.link != "logit":
            return self.target_name
        if len(self.outputs) > 1:
            return f"the score for each class of {self.target_name}"
        return f"the log-odds of {self.target_name} = {self.outputs[0]}"

    @property
    def notes(self) -> list[str]:
        """The caveats to display beside the columns' contributions."""
        return [APPROXIMATION_NOTE] if self.scorecard.is_approximate else []

    def describe_output(self, output_index: int) -> str:
        """Return a noun phrase for one output, such as "the probability of churn = yes"."""
        if self.scorecard.link != "logit":
            return self.target_name
        quantity = "probability of" if len(self.outputs) == 1 else "score for"
        return f"the {quantity} {self.target_name} = {self.outputs[output_index]}"

    def describe_missing_value(self, name: str) -> str:
        """Describe a missing value in column `name`, with the value imputed for it, if any."""
        if name not in self.scorecard.imputed_values:
            return "missing"
        value = self.scorecard.imputed_values[name]
        return f"missing, imputed as {format_value(self.scorecard.columns[name], value)}"

    def format_contribution(self, value: float) -> str:
        """Format a weight, effect or contribution: "+0.25", or "+12%" with the log link."""
        if self.scorecard.link == "log":
            percentage = round(100 * float(np.expm1(value)), 1)
            return f"{percentage:+,.1f}".removesuffix(".0") + "%" if percentage else "0"
        return f"{value:+,.{self.decimals}f}" if round(value, self.decimals) else "0"

    def format_score(self, score: float) -> str:
        """Format a total score as log-odds, or as a prediction in the target's units."""
        if self.scorecard.link == "log":
            prediction = float(np.exp(score))
            return format_number(prediction) if prediction >= 1000 else f"{prediction:.4g}"
        if self.scorecard.link == "logit":
            return self.format_contribution(score)
        return f"{score:z,.{self.decimals}f}"
