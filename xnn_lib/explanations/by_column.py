"""The explanation of an XNNRules model: its terms, and each column's Shapley value."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from xnn_lib.explanations.explanation import Explanation
from xnn_lib.explanations.rendering.breakdown import ColumnContributions
from xnn_lib.explanations.rendering.html_elements import render_block, render_title
from xnn_lib.explanations.rendering.number_formatting import format_percent
from xnn_lib.explanations.rendering.score_formatter import ScoreFormatter
from xnn_lib.rules import shapley
from xnn_lib.rules.link_functions import compute_probabilities
from xnn_lib.rules.rule import format_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RulesExplanation(Explanation):
    """An `Explanation` that displays each column's contribution, relative to the typical row.

    Attributes:
        formatter (ScoreFormatter): The model's scorecard, and how its scores are displayed.
        values (dict[str, numpy.ndarray]): The parsed values, of shape (rows,), of each column that
            the model reads.
        positive (object): With two classes, the class to explain by default. None is the second.
        adjustments (dict[str, numpy.ndarray]): What the exposure, the floor and the ceiling add
            to the scores, each of shape (rows,).
    """

    has_exact_rules: ClassVar[bool] = True

    formatter: ScoreFormatter
    values: dict[str, np.ndarray]
    positive: Any = None
    adjustments: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def typical(self) -> np.ndarray:
        """The mean training score, as an array of shape (outputs,)."""
        return self.formatter.scorecard.mean_scores

    def by_column(self, output: Any = None) -> pd.DataFrame:
        """Compute each column's contribution to the score, which is its exact Shapley value.

        >>> import numpy as np
        >>> import pandas as pd
        >>> from xnn_lib import XNNRulesRegressor
        >>> X = pd.DataFrame({"age": np.arange(1000) % 80})
        >>> model = XNNRulesRegressor(max_rules=1).fit(X, 10.0 * (X["age"] >= 40))
        >>> model.explain(X[39:41]).by_column().round()["age"].tolist()
        [-5.0, 5.0]

        Args:
            output (object): The class whose score to explain. None selects the only output or,
                with more than two classes, each row's most probable class.

        Returns:
            pandas.DataFrame: Shape (rows, columns that the model reads). A row's sum plus `typical`
            is its score. An exposure, and a floor or ceiling that applies, each add a column.

        Raises:
            InputError: If `output` is not a class or an output of the model.
        """
        if output is None and len(self.outputs) > 1:
            values = self._shapley_values[self.scores.argmax(axis=1), :, np.arange(len(self))]
        elif output is not None and output == self.reference_class:
            values = -self._shapley_values[0].T
        else:
            values = self._shapley_values[0 if output is None else self.get_output_index(output)].T
        contributions = pd.DataFrame(values, self.index, list(self.formatter.scorecard.columns))
        for name, adjustment in self.adjustments.items():
            contributions[f"({name})" if name in contributions else name] = adjustment
        return contributions

    def compute_class_contributions(self, class_indices: np.ndarray) -> np.ndarray:
        """Return contributions (rows, columns) to each row's class versus its best other class."""
        values = self._shapley_values
        if len(self.outputs) == 1:
            return values[0].T * np.where(class_indices, 1, -1)[:, None]
        rows = np.arange(len(self))
        other_indices = self._find_best_other_classes(class_indices)
        return values[class_indices, :, rows] - values[other_indices, :, rows]

    def explain_row(self, position: int = 0, output: Any = None) -> ColumnContributions:
        """Arrange one row's contributions for display. `output` is as in `plot`."""
        row = self[position]
        if self.formatter.scorecard.link == "logit":
            is_binary = len(self.outputs) == 1
            return row._explain_binary(output) if is_binary else row._explain_multiclass(output)
        target = self.formatter.target_name
        text = f"{target} is predicted to be {self.formatter.format_score(row.scores[0, 0])}"
        return row._build_display(text, target, self.typical[0], row.by_column().to_numpy()[0])

    def plot(self, position: int = 0, output: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Plot a waterfall chart of one row's contributions, starting from the typical row.

        With more than two classes, the chart compares `output` with the best other class.

        Args:
            position (int): The row's position in the explanation.
            output (object): The class to explain. None selects `positive` or, with more than two
                classes, the most probable class.
            ax (matplotlib.axes.Axes | None): The axes to draw on. None creates a figure.

        Returns:
            matplotlib.axes.Axes: The axes.

        Raises:
            InputError: If the model is a classifier and `output` is not one of its classes.
        """
        from xnn_lib.explanations.plots import plot_column_contributions

        return plot_column_contributions(self.explain_row(position, output), ax)

    def add_adjustment(self, name: str, adjustment: np.ndarray) -> Self:
        """Return a copy with an extra term, of weight 1, that adds `adjustment` to the scores."""
        return replace(
            self,
            rules=[*self.rules, name],
            activations=np.column_stack([self.activations, adjustment]),
            holds=np.column_stack([self.holds, adjustment != 0]),
            weights=np.vstack([self.weights, np.ones(len(self.outputs))]),
            adjustments=self.adjustments | ({name: adjustment} if adjustment.any() else {}),
        )

    def __getitem__(self, position: Any) -> Self:
        rows = self._select_rows(position)
        values = {name: column[rows] for name, column in self.values.items()}
        adjustments = {name: column[rows] for name, column in self.adjustments.items()}
        return replace(super().__getitem__(position), values=values, adjustments=adjustments)

    @cached_property
    def _shapley_values(self) -> np.ndarray:
        """An array of shape (outputs, columns, rows)."""
        return shapley.compute_shapley_values(self.formatter.scorecard, self.values, len(self))

    def _find_best_other_classes(self, class_indices: np.ndarray) -> np.ndarray:
        is_excluded = np.arange(len(self.outputs)) == class_indices[:, None]
        return np.where(is_excluded, -np.inf, self.scores).argmax(axis=1)

    def _format_row(self, position: int) -> str:
        return str(self.explain_row(position))

    def _render_row(self, position: int) -> str:
        row = self.explain_row(position)
        subject = "The same score"
        if len(self.outputs) > 1:  # `row` totals the difference between two classes' scores
            subject = f"The score for {self.outputs[self[position].scores.argmax()]} alone"
        summary = f"<summary>{escape(subject)}, term by term</summary>"
        details = f"<details>{summary}{super()._render_row(position)}</details>"
        return render_block(render_title(row.title) + row.to_html() + details)

    # The remaining methods apply to an explanation of a single row.

    def _explain_binary(self, output: Any) -> ColumnContributions:
        if output is None:
            output = self.outputs[0] if self.positive is None else self.positive
        class_index = int(output != self.reference_class)
        scores = np.array([self.typical, self.scores[0]])
        probabilities = compute_probabilities(scores)[:, class_index]
        event = f"{self.formatter.target_name} = {output}"
        text = f"the probability of {event} is {format_percent(probabilities[1])}"
        typical_score = self.typical[0] if class_index else -self.typical[0]
        values = self.by_column(output).to_numpy()[0]
        display = self._build_display(text, f"the log-odds of {event}", typical_score, values)
        return replace(display, probabilities=tuple(probabilities))

    def _explain_multiclass(self, output: Any) -> ColumnContributions:
        index = self.scores[0].argmax() if output is None else self.get_output_index(output)
        other_index = self._find_best_other_classes(np.array([index]))[0]
        percentages = map(format_percent, compute_probabilities(self.scores)[0])
        labels = [f"{name} ({percentage})" for name, percentage in zip(self.outputs, percentages)]
        return self._build_display(
            f"{self.formatter.target_name} = {labels[index]}, versus {labels[other_index]}",
            f"the log-odds of {self.outputs[index]} versus {self.outputs[other_index]}",
            self.typical[index] - self.typical[other_index],
            self.compute_class_contributions(np.array([index]))[0],
        )

    def _build_display(
        self, text: str, scale_label: str, typical: float, values: np.ndarray
    ) -> ColumnContributions:
        """Label the Shapley `values` with their columns, and sort them by decreasing magnitude."""
        labels = [*map(self._describe_value, self.formatter.scorecard.columns), *self.adjustments]
        pairs = sorted(zip(labels, values.tolist()), key=lambda pair: -abs(pair[1]))
        row = self.index.tolist()[0]
        return ColumnContributions(row, text, scale_label, float(typical), pairs, self.formatter)

    def _describe_value(self, name: str) -> str:
        value = self.values[name][0]
        if np.isnan(value):
            return f"{name}: {self.formatter.describe_missing_value(name)}"
        return f"{name} = {format_value(self.formatter.scorecard.columns[name], value)}"
