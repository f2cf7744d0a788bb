"""The sequence of columns that a strict-mask model read for one row."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from xnn_lib.explanations.rendering.html_elements import render_block
from xnn_lib.explanations.rendering.palette import BLUE

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class AcquisitionPath:
    """The columns read for one row, and the class probabilities after each.

    Attributes:
        row_label (object): The row's index label.
        acquired_values (list[tuple[str, str]]): The name and formatted value of each column read.
        beliefs (pandas.DataFrame): Probabilities of shape (columns read + 1, classes). The first
            row is the prior.
    """

    row_label: Any
    acquired_values: list[tuple[str, str]]
    beliefs: pd.DataFrame

    @property
    def prediction(self) -> Any:
        return self.beliefs.iloc[-1].idxmax()

    def to_frame(self) -> pd.DataFrame:
        """Return each step's `column` and `value`, and the predicted class's `probability`."""
        steps = pd.DataFrame([("", ""), *self.acquired_values], columns=["column", "value"])
        return steps.assign(probability=self.beliefs[self.prediction]).rename_axis("step")

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the probability of the predicted class after each step."""
        from xnn_lib.explanations.theme import disable_mathtext, ensure_axes, wrapped

        probabilities = self.beliefs[self.prediction]
        steps = range(len(probabilities))
        ax = ensure_axes(ax, height=1 + 0.4 * len(steps))
        ax.plot(probabilities, steps, "o-", color=BLUE, clip_on=False)
        for step, probability in enumerate(probabilities):
            ax.text(1.03, step, f"{probability:.0%}", va="center")
        ax.grid(axis="y", alpha=0.4)
        labels = [wrapped(f"{name}: {value}", 40) for name, value in self.acquired_values]
        ax.set_yticks(steps, ["no column read", *labels])
        ax.set(xlim=(0, 1), ylim=(len(steps) - 0.5, -0.6))
        ax.set_xlabel(f"probability of {self.prediction}")
        return disable_mathtext(ax)

    def __repr__(self) -> str:
        return "\n".join(self._describe_steps())

    def _repr_html_(self) -> str:
        return render_block("<br>".join(map(escape, self._describe_steps())))

    def _describe_steps(self) -> Iterator[str]:
        prior, *posteriors = self.beliefs[self.prediction]
        prior_text = f"the probability of {self.prediction} is {prior:.0%}"
        yield f"Before the model reads row {self.row_label}, {prior_text}."
        for (name, value), probability in zip(self.acquired_values, posteriors):
            yield f"It reads {name}: {value}. Now {probability:.0%}."
        yield f"It stops, and predicts {self.prediction}."
