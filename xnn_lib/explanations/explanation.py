"""A prediction as a sum of named terms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from xnn_lib.errors import InputError, suggest_choice
from xnn_lib.explanations.rendering.breakdown import ContributionBreakdown
from xnn_lib.explanations.rendering.html_elements import render_paragraph

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DISPLAYED_ROWS = 3


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """scores = baseline + activations @ weights, and whether each term's rule holds for each row.

    Indexing with an integer position, a slice, a list or a boolean mask gives the explanation of
    those rows.

    >>> import numpy as np
    >>> from xnn_lib import XNNRulesClassifier
    >>> from xnn_lib.datasets import load_dataset
    >>> X, y = load_dataset("adult")
    >>> model = XNNRulesClassifier(max_rules=5).fit(X[:3000], y[:3000])
    >>> explanation = model.explain(X[:100])
    >>> terms = explanation[0].to_frame()
    >>> np.allclose(terms["contribution"].sum(), model.decision_function(X[:1]))
    True

    Attributes:
        index (pandas.Index): The labels of the explained rows.
        outputs (list): The name of each score. With two classes there is one score, the log-odds
            of the second class.
        rules (list[str]): The text of each term's rule.
        activations (numpy.ndarray): The terms' values, of shape (rows, terms).
        holds (numpy.ndarray): Whether each rule holds, as booleans of shape (rows, terms).
        weights (numpy.ndarray): The terms' weights, of shape (terms, outputs).
        baseline (numpy.ndarray): The intercept, of shape (outputs,).
        reference_class (object): With two classes, the first; otherwise None.
        unit (str): The scale of the scores: "log-odds", "prediction" or "logarithm".
        unlabeled_terms (tuple[int, ...]): The indices of the terms that have no rule.
    """

    index: pd.Index
    outputs: list
    rules: list[str]
    activations: np.ndarray
    holds: np.ndarray
    weights: np.ndarray
    baseline: np.ndarray
    reference_class: Any = None
    unit: str = "log-odds"
    unlabeled_terms: tuple[int, ...] = field(default=(), kw_only=True)
    has_exact_rules: ClassVar[bool] = False  # whether a rule's text determines its activation

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, position: Any) -> Self:
        rows = self._select_rows(position)
        fields = {name: getattr(self, name)[rows] for name in ("index", "activations", "holds")}
        return replace(self, **fields)

    @property
    def scores(self) -> np.ndarray:
        """The baseline plus all contributions, as an array of shape (rows, outputs)."""
        return self.baseline + self.activations @ self.weights

    @property
    def true_share(self) -> np.ndarray:
        """The fraction of each row's absolute contributions whose rules hold, of shape (rows,).

        The baseline is excluded. A row with no active term gives NaN.
        """
        return self.shares()["true_share"].to_numpy()

    def shares(self) -> pd.DataFrame:
        """Split each row's absolute contributions by whether the rule is true, false or absent.

        Returns:
            pandas.DataFrame: The fractions `true_share`, `false_share` and `unlabelled_share` for
            each row. They sum to 1, or are NaN if the row has no active term.
        """
        magnitudes = np.abs(self.activations) * np.abs(self.weights).sum(axis=1)
        is_labeled = ~np.isin(np.arange(len(self.rules)), self.unlabeled_terms)
        masks = {
            "true_share": self.holds,
            "false_share": ~self.holds & is_labeled,
            "unlabelled_share": ~self.holds & ~is_labeled,
        }
        totals = {name: (magnitudes * mask).sum(axis=1) for name, mask in masks.items()}
        return pd.DataFrame(totals, self.index).div(magnitudes.sum(axis=1), axis=0)

    def to_frame(self) -> pd.DataFrame:
        """List the contributions in long format.

        Returns:
            pandas.DataFrame: One row for each explained row, output and active term, with the
            columns `row` (index label), `position`, `output`, `rule`, `holds`, `activation`,
            `weight`, `contribution` and `term` (the index in `rules_`, or -1 for the baseline).
        """
        # The baseline becomes term 0, which is always active.
        weights = np.vstack([self.baseline, self.weights])
        ones = np.ones((len(self), 1), bool)
        activations = np.hstack([ones, self.activations])
        holds = np.hstack([ones, self.holds])
        has_weight = np.vstack([np.ones(len(self.outputs), bool), self.weights != 0])
        pair_outputs, pair_terms = np.nonzero(has_weight.T)
        position, pair = np.nonzero((activations != 0)[:, pair_terms])
        output, term = pair_outputs[pair], pair_terms[pair]
        activation = activations[position, term].astype(float)
        weight = weights[term, output]
        columns = {
            "row": self.index.to_flat_index().take(position),
            "position": position,
            "output": pd.Index(self.outputs, tupleize_cols=False).take(output),
            "rule": pd.Index(["baseline", *self.rules]).take(term),
            "holds": holds[position, term],
            "activation": activation,
            "weight": weight,
            "contribution": activation * weight,
            "term": term - 1,
        }
        return pd.DataFrame(columns, copy=False)

    def build_breakdown(self, position: int = 0, output: Any = None) -> ContributionBreakdown:
        """Arrange one row's terms for display. `output` defaults to that with the highest score."""
        row = self[position]
        if self.reference_class is not None and output == self.reference_class:
            row = replace(row, outputs=[output], weights=-row.weights, baseline=-row.baseline)
        if output is None:
            output = row.outputs[int(row.scores[0].argmax())]
        terms = row.to_frame()
        terms = terms[(terms["output"] == output) & (terms["term"] >= 0)]
        terms = terms.sort_values("contribution", key=abs, ascending=False, kind="stable")
        true_terms, untrue_terms = terms[terms["holds"]], terms[~terms["holds"]]
        return ContributionBreakdown(
            row_label=row.index.tolist()[0],
            scale_label=f"{self.unit if len(self.outputs) == 1 else 'logit'} of {output}",
            baseline=float(row.baseline[row.get_output_index(output)]),
            true_terms=list(zip(true_terms["rule"], true_terms["contribution"])),
            untrue_terms=list(zip(untrue_terms["rule"], untrue_terms["contribution"])),
            is_multiplicative=self.unit == "logarithm",
        )

    def plot(self, position: int = 0, output: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Plot a waterfall chart from the baseline to one row's score.

        Args:
            position (int): The row's position in the explanation.
            output (object): The class to explain. None selects the output with the highest score.
            ax (matplotlib.axes.Axes | None): The axes to draw on. None creates a figure.

        Returns:
            matplotlib.axes.Axes: The axes. A term whose rule is false or absent is hatched.

        Raises:
            InputError: If `output` is not a class or an output of the model.
        """
        from xnn_lib.explanations.plots import plot_breakdown

        return plot_breakdown(self.build_breakdown(position, output), ax)

    def get_output_index(self, output: Any) -> int:
        if output not in self.outputs:
            hint = suggest_choice(str(output), map(str, self.outputs))
            requirement = "Parameter 'output' must be an output of the model"
            raise InputError(f"{requirement}; got {output!r}. {hint}")
        return self.outputs.index(output)

    def __repr__(self) -> str:
        return "\n\n".join(self._display_first_rows(self._format_row, str)).strip()

    def _repr_html_(self) -> str:
        return "".join(self._display_first_rows(self._render_row, render_paragraph))

    def _display_first_rows(self, format_row: Callable, format_note: Callable) -> Iterator[str]:
        yield from map(format_row, range(min(len(self), MAX_DISPLAYED_ROWS)))
        hidden_count = len(self) - MAX_DISPLAYED_ROWS
        if hidden_count > 0:
            note = f"{hidden_count:,} more row(s): see explanation[position] or to_frame()."
            yield format_note(note)

    def _select_rows(self, position: Any) -> np.ndarray:
        """Return the row positions that an index expression selects."""
        if isinstance(position, int | np.integer):  # constant time, for iteration over rows
            if not -len(self) <= position < len(self):
                raise IndexError(f"position must be below the {len(self)} rows; got {position}.")
            return np.array([position % len(self)])
        return np.arange(len(self))[position]

    def _format_row(self, position: int) -> str:
        return str(self.build_breakdown(position))

    def _render_row(self, position: int) -> str:
        return self.build_breakdown(position).to_html()
