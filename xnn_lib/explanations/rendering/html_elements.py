"""Render HTML elements for notebooks and the report. Plain text is always escaped."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import cycle


def render_block(inner_html: str) -> str:
    """Wrap HTML in a container that the stylesheets select and MathJax ignores."""
    return f'<div class="xnn tex2jax_ignore mathjax_ignore">{inner_html}</div>'


def render_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def render_title(text: str) -> str:
    return f"<p><strong>{escape(text)}</strong></p>"


def render_table(
    header: Sequence[str] | None,
    rows: Iterable[Sequence[str]],
    colors: Sequence[str] = (),
    is_compact: bool = False,
) -> str:
    """Render a left-aligned column of text, followed by right-aligned columns of numbers.

    `colors` underline the headers of the numeric columns.
    """
    padding = ";padding:0.05em 0.3em" if is_compact else ""

    def render_row(cells: Sequence[str], tag: str) -> str:
        styles = ["text-align:left", *["text-align:right;white-space:nowrap"] * len(cells)]
        if tag == "th":
            for j, color in zip(range(1, len(cells)), cycle(colors)):
                styles[j] += f";border-bottom:3px solid {color}"
        html = ""
        for text, style in zip(cells, styles):
            html += f'<{tag} style="{style}{padding}">{escape(text)}</{tag}>'
        return f"<tr>{html}</tr>"

    head = f"<thead>{render_row(header, 'th')}</thead>" if header else ""
    body = "".join(render_row(cells, "td") for cells in rows)
    compact_style = ";margin:0;font-size:inherit;table-layout:auto" if is_compact else ""
    return f'<table style="width:100%{compact_style}">{head}<tbody>{body}</tbody></table>'
