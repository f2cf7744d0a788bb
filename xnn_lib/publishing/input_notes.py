"""In a notebook, show an `InputWarning` as a note instead of as output on stderr."""

import html
import warnings
from typing import Any

from IPython import get_ipython
from IPython.display import display

from xnn_lib.errors import InputWarning, redirect_input_warnings

NOTE_CSS_CLASS = "xnn-note"


def install_warning_handler() -> None:
    """Show each distinct `InputWarning` once per cell. Outside a Jupyter kernel, do nothing."""
    shell: Any = get_ipython()
    if not hasattr(shell, "kernel") or warnings.showwarning.__module__ == InputWarning.__module__:
        return  # not in a kernel, or already installed
    shown_messages = redirect_input_warnings(_display_note)
    shell.events.register("pre_run_cell", lambda _: shown_messages.clear())
    warnings.simplefilter("always", InputWarning)


def _display_note(message: str) -> None:
    note = f'<p class="{NOTE_CSS_CLASS}"><strong>Note.</strong> {html.escape(message)}</p>'
    display({"text/html": note, "text/plain": f"Note. {message}"}, raw=True)
