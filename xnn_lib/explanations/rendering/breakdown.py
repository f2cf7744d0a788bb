"""Render one row's score, term by term or column by column, as text or HTML."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn_lib.explanations.rendering import html_elements
from xnn_lib.explanations.rendering.number_formatting import format_number, format_percent
from xnn_lib.explanations.rendering.score_formatter import ScoreFormatter

UNTRUE_HEADING = "Features whose rule is false for this row, or that have no rule"
Contributions = list[tuple[str, float]]  # (label, contribution), by decreasing magnitude


@dataclass(frozen=True)
class ContributionBreakdown:
    """The terms of one score, split by whether their rules hold for the row.

    Attributes:
        row_label: The row's index label.
        scale_label: The name of the score, such as "log-odds of yes".
        baseline: The intercept.
        true_terms: The active terms whose rules hold.
        untrue_terms: The active terms whose rules are false or absent.
        is_multiplicative: Whether the score is the logarithm of the prediction.
    """

    row_label: Any
    scale_label: str
    baseline: float
    true_terms: Contributions
    untrue_terms: Contributions
    is_multiplicative: bool

    @property
    def score(self) -> float:
        return self.baseline + sum(value for _, value in self.true_terms + self.untrue_terms)

    @property
    def untrue_fraction(self) -> float:
        """The fraction of the absolute contributions that comes from `untrue_terms`."""
        true_total = sum(abs(value) for _, value in self.true_terms)
        untrue_total = sum(abs(value) for _, value in self.untrue_terms)
        return untrue_total / (true_total + untrue_total) if untrue_total else 0.0

    @property
    def title(self) -> str:
        title = f"Row {self.row_label}: {self.scale_label} = {self.score:+.4g}"
        if self.is_multiplicative:
            title += f", so the prediction is {format_number(np.exp(self.score))}"
        return title

    @property
    def sections(self) -> dict[str, Contributions]:
        """The terms to display under each heading."""
        sections = {"True of this row": [("baseline", self.baseline), *self.true_terms]}
        if self.untrue_terms:
            heading = f"{UNTRUE_HEADING} ({self.untrue_fraction:.0%} of the contributions)"
            sections[heading] = self.untrue_terms
        return sections

    def __str__(self) -> str:
        lines = [self.title]
        for heading, terms in self.sections.items():
            lines.append(f"  {heading}")
            lines += [f"  {self._format_contribution(value):>10}  {rule}" for rule, value in terms]
        return "\n".join(lines)

    def to_html(self) -> str:
        html = html_elements.render_title(self.title)
        for heading, terms in self.sections.items():
            rows = [(rule, self._format_contribution(value)) for rule, value in terms]
            html += html_elements.render_table([heading, "Contribution"], rows)
        return html_elements.render_block(html)

    def _format_contribution(self, value: float) -> str:
        factor = f" (×{format_number(np.exp(value))})" if self.is_multiplicative else ""
        return f"{value:+.3f}{factor}"


@dataclass(frozen=True)
class ColumnContributions:
    """The Shapley values that lead from the typical row's score to one row's score.

    Attributes:
        row_label: The row's index label.
        prediction_text: The prediction, as a clause.
        scale_label: The name of the quantity to which the contributions are added.
        typical_score: The mean training score.
        contributions: Each column's name and value, with its contribution.
        formatter: The model's score formatter.
        probabilities: For two classes, those of the typical row and of this row.
    """

    row_label: Any
    prediction_text: str
    scale_label: str
    typical_score: float
    contributions: Contributions
    formatter: ScoreFormatter
    probabilities: tuple[float, ...] = ()

    @property
    def title(self) -> str:
        return f"Row {self.row_label}: {self.prediction_text}"

    @property
    def score(self) -> float:
        return self.typical_score + float(np.sum([value for _, value in self.contributions]))

    @property
    def nonzero_contributions(self) -> Contributions:
        """The contributions that do not round to zero when formatted."""
        format_contribution = self.formatter.format_contribution
        return [pair for pair in self.contributions if format_contribution(pair[1]) != "0"]

    def format_rows(self) -> list[tuple[str, str]]:
        """Return (label, number) for the typical row, each nonzero contribution and this row."""
        suffixes = [f", with a probability of {format_percent(p)}" for p in self.probabilities]
        typical_suffix, row_suffix = suffixes or ("", "")
        formatter = self.formatter
        rows = [(f"The typical row{typical_suffix}", formatter.format_score(self.typical_score))]
        for label, value in self.nonzero_contributions:
            rows.append((label, formatter.format_contribution(value)))
        return [*rows, (f"This row{row_suffix}", formatter.format_score(self.score))]

    def __str__(self) -> str:
        lines = [self.title, f"  Contributions to {self.scale_label}:"]
        lines += [f"  {number:>10}  {label}" for label, number in self.format_rows()]
        return "\n".join(lines + self.formatter.notes)

    def to_html(self) -> str:
        header = [f"Contributions to {self.scale_label}", ""]
        table = html_elements.render_table(header, self.format_rows(), is_compact=True)
        return table + "".join(map(html_elements.render_paragraph, self.formatter.notes))
