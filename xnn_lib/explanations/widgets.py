"""Interactive figures for the book and the report, as HTML that needs no kernel or network."""

import base64
import io
import json
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from xnn_lib.explanations.rendering.html_elements import render_block
from xnn_lib.explanations.rendering.what_if_form import make_form_spec


def what_if(model: Any, examples: pd.DataFrame) -> str:
    """Render a form that updates a prediction and its contributions as the inputs are edited.

    Args:
        model (XNNRulesClassifier | XNNRulesRegressor): A fitted model.
        examples (pandas.DataFrame): The rows from which the form can start. A menu lists them by
            index label. Their values are embedded in the HTML.

    Returns:
        str: Self-contained HTML.

    Raises:
        InputError: If `examples` lacks a column of the model, or has a value that cannot be parsed.
    """
    return _render_widget("whatIf", make_form_spec(model, examples))


def slides(label: str, pictures: Mapping[str, Axes]) -> str:
    """Render a slider that steps through figures.

    Args:
        label (str): The slider's label.
        pictures (Mapping[str, matplotlib.axes.Axes]): An axes of each figure, by caption. The
            figures are closed.

    Returns:
        str: Self-contained HTML.
    """
    entries = [{"caption": text, "imageUrl": encode_data_url(ax)} for text, ax in pictures.items()]
    return _render_widget("slides", {"label": label, "slides": entries})


def encode_data_url(ax: Axes) -> str:
    """Encode the figure of `ax` as a PNG data URL, and close the figure."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=max(120, 900 / figure.get_figwidth()))
    plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _render_widget(kind: str, spec: dict[str, Any]) -> str:
    """Embed `widgets.js`, and the JSON `spec` from which it builds a widget of this `kind`."""
    script = (Path(__file__).parent / "rendering" / "widgets.js").read_text(encoding="utf-8")
    attributes = f'data-xnn="{kind}" data-spec="{escape(json.dumps(spec))}"'
    container = f"<div {attributes}>This figure needs JavaScript.</div>"
    return render_block(f"{container}<script>{script}</script>")
