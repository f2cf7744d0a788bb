"""Render a whole XNNRules model: each column's effect, then the joint rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import cycle

import numpy as np
import pandas as pd

from xnn_lib.explanations.rendering import effect_charts
from xnn_lib.explanations.rendering.html_elements import render_block, render_table
from xnn_lib.explanations.rendering.number_formatting import format_number, format_percent
from xnn_lib.explanations.rendering.palette import PALETTE
from xnn_lib.explanations.rendering.score_formatter import ScoreFormatter
from xnn_lib.rules.effects import ColumnEffect, compute_column_effects
from xnn_lib.rules.rule import Slope
from xnn_lib.rules.shapley import split_joint_terms

PANEL_STYLE = "break-inside:avoid;margin:0 0 1em;font-size:0.85em;line-height:1.3"


@dataclass(frozen=True)
class ModelView(ScoreFormatter):
    """An XNNRules model arranged for display.

    Attributes:
        rule_table: The estimator's `rules_`.
        monotone: The direction, 1 or -1, of each constrained column.
        exposure_name: The name of the exposure column, if any.
        dropped_columns: The reason why each dropped column was dropped.
    """

    rule_table: pd.DataFrame
    monotone: Mapping[str, int]
    exposure_name: str | None
    dropped_columns: Mapping[str, str]

    @cached_property
    def main_effects(self) -> list[ColumnEffect]:
        """The effect of each column's single-column terms, by decreasing importance."""
        return self._sort_by_importance(compute_column_effects(self.scorecard))

    @cached_property
    def marginal_effects(self) -> list[ColumnEffect]:
        """Each column's effect including its joint rules, averaged over the other columns."""
        return self._sort_by_importance(compute_column_effects(split_joint_terms(self.scorecard)))

    @property
    def intercept(self) -> np.ndarray:
        """The score, by output, to which `main_effects` and the joint rules are added."""
        return self.scorecard.intercepts + sum(effect.offset for effect in self.main_effects)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each output and each piece of `main_effects`."""
        rows = []
        for effect in self.main_effects:
            for i, output in enumerate(self.outputs):
                for piece in effect.pieces:
                    numbers = (piece.low, piece.high, piece.start[i], piece.end[i])
                    rows.append((effect.column.name, output, piece.label, *numbers))
        headers = ["column", "output", "piece", "low", "high", "start", "end"]
        return pd.DataFrame(rows, columns=headers)

    def describe_effect(self, effect: ColumnEffect) -> str:
        """Describe how the column moves the output on which its effect has the largest range."""
        x, y, is_curve, _ = effect_charts.compute_chart_data(effect)
        index = int(np.ptp(y, axis=0).argmax())
        subject = self.describe_output(index)
        if subject.startswith("the "):  # a target's own name keeps its case
            subject = f"T{subject[1:]}"
        if is_curve and np.ptp(y[:, index]):
            return f"{subject} {effect_charts.describe_curve(effect.column, x, y[:, index])}."
        return f"{subject} {effect_charts.describe_extremes(effect, index)}."

    def describe_scoring(self) -> list[str]:
        """Return sentences on how to compute a prediction from the displayed tables."""
        scorecard = self.scorecard
        has_joint_rules = any(len(rule) > 1 for rule in scorecard.rules)
        intercepts = [self.format_score(score) for score in self.intercept]
        start = f"To get {self.scale_label}, start from {intercepts[0]}"
        action = "Add each column's effect"
        if len(self.outputs) > 1:
            by_class = (f"{score} for {label}" for score, label in zip(intercepts, self.outputs))
            start = f"Each class of {self.target_name} has a score, and the highest is the most "
            start += f"probable. Start from {', '.join(by_class)}"
        elif scorecard.link == "log":
            start += f" for one unit of {self.exposure_name}" if self.exposure_name else ""
            action = "Apply each column's percentage in turn"
        joint_clause = ", and then each joint rule that applies" if has_joint_rules else ""
        sentences = [f"{start}. {action}{joint_clause}."]
        if scorecard.link == "logit" and len(self.outputs) == 1:
            sentences.append("A total of 0 is a probability of 50%, +2.2 is 90% and −2.2 is 10%.")
        if scorecard.has_floor:
            sentences.append("A total below zero is clipped to zero.")
        if scorecard.has_ceiling:
            sentences.append("A prediction above 1 is clipped to 1.")
        if has_joint_rules:
            sentences.append(
                "A column's sentence and chart include the average effect of its joint rules. "
                "Its table excludes them, since they are listed below."
            )
        sentences.append(
            "Effects are measured from the typical row, which stands for the average of the "
            "training rows. Two numbers with an arrow mean a straight line from one to the other. "
            "Beyond a table's first and last values, the effect is constant."
        )
        return sentences

    def describe_constraints(self) -> list[str]:
        """Return a sentence for each monotonicity constraint."""
        verbs = {1: "lowers", -1: "raises"}
        return [
            f"By design, a higher {name} never {verbs[sign]} {self.describe_output(0)}."
            for name, sign in self.monotone.items()
        ]

    def to_html(self) -> str:
        html = f"<p>{escape(' '.join(self.describe_scoring() + self.describe_constraints()))}</p>"
        html += self.render_effect_panels() + self.render_joint_rules()
        if self.dropped_columns:
            dropped = (f"{name} ({reason})" for name, reason in self.dropped_columns.items())
            html += f"<p>{_render_small('Dropped columns: ' + '; '.join(dropped) + '.')}</p>"
        return render_block(html)

    def render_effect_panels(
        self, max_columns: int | None = None, include_tables: bool = True
    ) -> str:
        """Render a sentence, a chart and optionally a table for the most important columns."""
        charts = [effect_charts.compute_chart_data(effect) for effect in self.marginal_effects]
        y_limit = max((np.abs(chart.y).max() for chart in charts), default=0) or 1
        panels = ""
        for effect, chart in zip(self.marginal_effects[:max_columns], charts):
            svg = effect_charts.render_svg_chart(chart, y_limit)
            panels += self._render_panel(effect, svg, include_tables)
        is_multiclass = len(self.outputs) > 1
        width = 8 + 6 * len(self.outputs) if is_multiclass and include_tables else 14.8
        legend_entries = (
            f'<span style="border-bottom:3px solid {color}">{escape(str(output))}</span>'
            for output, color in zip(self.outputs, cycle(PALETTE))
        )
        legend = f"<p>{' &nbsp; '.join(legend_entries)}</p>" if is_multiclass else ""
        return f'{legend}<div style="columns:{width}em;column-gap:1.6em">{panels}</div>'

    def render_joint_rules(self) -> str:
        """Render a table of the rules that have more than one column."""
        scorecard = self.scorecard
        indices = [i for i, rule in enumerate(scorecard.rules) if len(rule) > 1]
        if not indices:
            return "<p>The model has no joint rules.</p>"
        is_classifier = scorecard.link == "logit"
        rows = []
        for i in sorted(indices, key=lambda i: scorecard.output_indices[i]):
            weights = [self.format_contribution(w) if w else "" for w in scorecard.weight_matrix[i]]
            support = self.rule_table["support"].iloc[i]
            outcome = self.rule_table["outcome"].iloc[i]
            outcome_text = format_percent(outcome) if is_classifier else format_number(outcome)
            rows.append([str(scorecard.rules[i]), *weights, f"{support:,}", outcome_text])
        weight_headers = ["Weight"] if len(self.outputs) == 1 else list(map(str, self.outputs))
        header = ["Joint rules", *weight_headers, "Rows", "Rate" if is_classifier else "Mean"]
        html = render_table(header, rows, is_compact=True)
        html += f"<p>{header[-1]}: the actual outcome of the training rows that meet the rule.</p>"
        factors = (factor for i in indices for factor in scorecard.rules[i].factors)
        if any(isinstance(factor, Slope) for factor in factors):
            html += (
                "<p>“Rising from 20 to 60” is 0 up to 20, one half at 40, and 1 from 60. "
                "“Falling from 60 to 20” is the reverse. A rule's parts multiply.</p>"
            )
        return f'<div class="xnn-joint" style="font-size:0.85em">{html}</div>'

    def _sort_by_importance(self, effects: list[ColumnEffect]) -> list[ColumnEffect]:
        importances = self.scorecard.importances
        return sorted(effects, key=lambda effect: -importances.get(effect.column.name, 0))

    def _render_panel(self, effect: ColumnEffect, svg: str, has_table: bool) -> str:
        name = effect.column.name
        joint_rules = [rule for rule in self.scorecard.rules if len(rule) > 1]
        joint_count = sum(name in rule.column_names for rule in joint_rules)
        noun = "rule" if joint_count == 1 else "rules"
        note = f"with its {joint_count} joint {noun}" if joint_count else ""
        html = f"<strong>{escape(name)}</strong> {_render_small(note)}"
        html += f"<div>{escape(self.describe_effect(effect))}</div>{svg}"
        main_effect = next((main for main in self.main_effects if main.column.name == name), None)
        if has_table and joint_count:
            caption = "Apart from joint rules:" if main_effect else "It acts only in joint rules."
            html += f"<div>{_render_small(caption)}</div>"
        if has_table and main_effect:
            html += self._render_pieces(main_effect)
        css_class = "xnn-effect" if has_table else "xnn-main"
        return f'<div class="{css_class}" style="{PANEL_STYLE}">{html}</div>'

    def _render_pieces(self, effect: ColumnEffect) -> str:
        pieces = list(effect.pieces)
        curve = effect.interval_pieces
        # Omit an outer piece that lies beyond the usual range and continues its neighbor.
        low, high = effect.column.typical_range or (-np.inf, np.inf)
        if len(curve) > 2 and curve[-1].low >= high and np.allclose(curve[-1].start, curve[-2].end):
            del pieces[len(curve) - 1]
        if len(curve) > 2 and curve[0].high <= low and np.allclose(curve[0].end, curve[1].start):
            del pieces[0]
        rows = [[piece.label, *map(self._format_range, piece.start, piece.end)] for piece in pieces]
        header = ["", *map(str, self.outputs)] if len(self.outputs) > 1 else None
        return render_table(header, rows, PALETTE, is_compact=True)

    def _format_range(self, start: float, end: float) -> str:
        start_text, end_text = self.format_contribution(start), self.format_contribution(end)
        return start_text if start_text == end_text else f"{start_text} → {end_text}"


def _render_small(text: str) -> str:
    """Set the font size explicitly, since the book's theme enlarges `<small>`."""
    return f'<small style="font-size:0.85em">{escape(text)}</small>'
