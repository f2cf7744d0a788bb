"""The matplotlib theme, and utilities that the plots share."""

import textwrap

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import NullFormatter

from xnn_lib.explanations.rendering.palette import PALETTE

FIGURE_WIDTH = 7.5  # inches
FIGURE_HEIGHT = 3.6


def use_theme() -> None:
    """Set matplotlib's global defaults to the book's theme.

    This is for notebooks. The library itself never changes the global defaults.
    """
    rc_params = {
        "figure.figsize": (FIGURE_WIDTH, FIGURE_HEIGHT),
        "figure.dpi": 110,
        "figure.constrained_layout.use": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "legend.frameon": False,
        "text.parse_math": False,
    }
    sns.set_theme(style="ticks", palette=PALETTE, font_scale=0.9, rc=rc_params)


def ensure_axes(ax: Axes | None, height: float = FIGURE_HEIGHT) -> Axes:
    """Return `ax`, or if it is None, the axes of a new figure that is `height` inches tall."""
    return ax or plt.subplots(figsize=(FIGURE_WIDTH, height), layout="constrained")[1]


def log_scale(axis: Axis) -> None:
    """Make an axis logarithmic, with plain tick labels such as "100" and "10k".

    Matplotlib's own labels need mathtext, which the theme disables because names may contain `$`.

    Args:
        axis (matplotlib.axis.Axis): `ax.xaxis` or `ax.yaxis`.
    """
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    axis.set_major_formatter(lambda x, _: f"{x / 1000:g}k" if x >= 1000 else f"{x:g}")
    axis.set_minor_formatter(NullFormatter())


def wrapped(text: object, width: int = 48) -> str:
    """Wrap a long label for a figure.

    Args:
        text (object): The label, which is converted with `str`.
        width (int): The maximum number of characters in a line.

    Returns:
        str: At most four lines, ending in "..." if the text was truncated.
    """
    return textwrap.fill(str(text), width, break_on_hyphens=False, max_lines=4, placeholder=" ...")


def disable_mathtext(ax: Axes) -> Axes:
    """Disable mathtext in all text of `ax`, so that a `$` in a name or value is drawn literally."""
    titles = [child for child in ax.get_children() if isinstance(child, plt.Text)]
    labels = [ax.xaxis.label, ax.yaxis.label, *ax.get_xticklabels(), *ax.get_yticklabels()]
    for text in titles + labels:
        text.set_parse_math(False)
    return ax
