"""Helpers for the chapters: load a dataset, display results, and check exercises."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import HTML, Markdown, display

from xnn_lib.datasets import SOURCES, load_dataset
from xnn_lib.errors import InputError, suggest_choice
from xnn_lib.explanations.rendering.html_elements import render_block
from xnn_lib.explanations.theme import use_theme
from xnn_lib.files.table_reader import read_table
from xnn_lib.publishing import notebooks
from xnn_lib.publishing.input_notes import install_warning_handler
from xnn_lib.publishing.paths import find_book_root, get_shipped_book_root
from xnn_lib.tables.labeled_rows import assign_folds

__all__ = [
    "check",
    "check_exercise",
    "keep",
    "load_table",
    "match_types",
    "plain",
    "say",
    "show",
    "split",
    "use_theme",
    "xnntab_settings",
]

install_warning_handler()  # for a chapter that is opened in JupyterLab or Colab


def match_types(notebook: dict[str, Any]) -> None:
    """Convert the values from plain `papermill -p` to their defaults' types, as `xnn run` does.

    papermill would pass `64,16` and `false` as text, and accept a misspelled name. In a notebook
    that papermill has not changed, this does nothing.

    Args:
        notebook (dict[str, Any]): The notebook's `globals()`, which are updated in place.

    Raises:
        InputError: If a name is not a parameter, or a value cannot be converted.
    """
    sources = notebook.get("In", [])  # IPython's history of executed cells, which starts at 1
    if len(sources) > 2 and sources[2].startswith("# Parameters\n"):
        declared, injected = map(notebooks.parse_parameter_cell, sources[1:3])
        arguments = {
            name: str(value)
            for name, (value, _) in injected.items()
            if name not in declared or np.isscalar(value)
        }
        notebook.update(notebooks.parse_arguments(declared, arguments, "This notebook"))


def load_table(
    table: str, target: str = "", max_rows: int | None = None, numeric_only: bool | str = False
) -> tuple[pd.DataFrame, pd.Series]:
    """Load a named dataset or a file, without the rows whose target is missing.

    Args:
        table (str): A key of `datasets.SOURCES`, or the path of a file.
        target (str): The target column. A file requires it, and a dataset has a default.
        max_rows (int or None): A larger table is sampled to this size, with a fixed seed.
        numeric_only (bool or str): Whether to drop the non-numeric columns, and display their
            names. "auto" does so only for Adult, as the XNNTab paper does.

    Returns:
        tuple[DataFrame, Series]: The inputs, of shape (rows, columns), and the target.

    Raises:
        InputError: If the table or the target is not found, or `numeric_only` is invalid or
            leaves no column.
    """
    choices = {"true": True, "false": False, "auto": table.startswith("adult") and table in SOURCES}
    if (is_numeric_only := choices.get(str(numeric_only).lower())) is None:
        raise InputError(f"numeric_only must be true, false or auto; got {numeric_only!r}.")
    if table in SOURCES:
        X, y = load_dataset(table)
        frame = X.assign(**{str(y.name): y})
        target = target or str(y.name)
    elif target:
        frame = read_table(table, target)
    else:
        hint = suggest_choice(table, SOURCES)
        raise InputError(f"There is no dataset {table!r}. {hint} For a file, also set target.")
    if target not in frame:
        raise InputError(f"There is no column {target!r}. {suggest_choice(target, frame.columns)}")
    frame = frame.dropna(subset=[target])
    if max_rows and len(frame) > max_rows:
        frame = frame.sample(max_rows, random_state=0)
    X = frame.drop(columns=target)
    dropped = list(X.select_dtypes(exclude="number")) if is_numeric_only else []
    if len(dropped) == X.shape[1]:
        raise InputError(f"{table} has no numeric column. Set numeric_only to false.")
    if dropped:
        say(f"This page uses only numeric columns. It drops {plain(', '.join(dropped))}.")
    return X.drop(columns=dropped), frame[target]


def xnntab_settings(table: str, preset: str = "auto", **changes: Any) -> dict[str, Any]:
    """Choose the parameters of an `XNNTabClassifier`.

    Args:
        table (str): A dataset's name, or the path of a file.
        preset (str): One of the paper's presets, or "none" for the library's defaults. "auto" is
            the preset for each of the paper's two datasets, and "none" for any other table.
        **changes: Parameters that override the preset. A value of None is ignored.

    Returns:
        dict[str, Any]: Keyword arguments for the constructor.

    Raises:
        InputError: If there is no such preset.
    """
    from xnn_lib.xnntab.classifier import PRESETS, XNNTabClassifier

    if preset == "auto":
        preset = table.removesuffix("-full") if table.removesuffix("-full") in PRESETS else "none"
    changes = {name: value for name, value in changes.items() if value is not None}
    if "widths" in changes:
        changes["widths"] = np.atleast_1d(changes["widths"]).tolist()
    if preset == "none":
        return changes
    return XNNTabClassifier.from_preset(preset, **changes).get_params()


def split(X: pd.DataFrame, y: pd.Series, seed: int) -> tuple[Any, Any, Any, Any]:
    """Make a stratified train/test split, with a fifth of each class in the test set.

    Args:
        X (DataFrame): Inputs, of shape (rows, columns).
        y (Series): Class labels, of shape (rows,).
        seed (int): The random seed.

    Returns:
        tuple: `X_train`, `X_test`, `y_train` and `y_test`.
    """
    is_test = assign_folds(pd.factorize(y)[0], 5, seed) == 0
    return X[~is_test], X[is_test], y[~is_test], y[is_test]


def plain(text: Any) -> str:
    """Escape Markdown, so that `say` displays a column's name or value literally.

    Args:
        text (Any): A value, which is converted with `str`.

    Returns:
        str: One line, with a backslash before each ASCII punctuation character.
    """
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(str(text).split()))


def say(text: str) -> None:
    """Display a paragraph, so that the numbers in prose can be computed instead of typed.

    Args:
        text (str): Markdown. Each run of whitespace becomes one space.
    """
    display(Markdown(" ".join(text.split())))


def show(table: pd.DataFrame | pd.Series, digits: int = 3, index: bool = True) -> None:
    """Display a table without truncating any row or cell.

    Args:
        table (DataFrame or Series): The table. NaN and None are displayed as empty cells.
        digits (int): The number of decimal places of a float.
        index (bool): Whether to display the index.
    """

    def format_cell(value: Any) -> str:
        if not isinstance(value, float | np.floating):
            return "" if value is None else str(value)
        return "" if np.isnan(value) else f"{value:,.{digits}f}"

    cells = pd.DataFrame(table).astype(object).map(format_cell)
    # Put the index's names in the header's corner; pandas would give them a row of their own.
    corner_label = ", ".join(filter(None, cells.index.names)) if index else ""
    header_names = [None] * (cells.columns.nlevels - 1) + [corner_label or None]
    cells = cells.rename_axis(index=[None] * cells.index.nlevels, columns=header_names)
    with pd.option_context("display.max_colwidth", None):
        display(HTML(render_block(cells.to_html(index=index, border=0))))


def keep(**results: float) -> None:
    """Store metrics in the executed notebook, for `publishing.notebooks.kept` to read.

    Args:
        **results (float): The value of each metric.
    """
    metrics = {name: float(value) for name, value in results.items()}
    display({notebooks.METRICS_MIME_TYPE: metrics}, raw=True)


def check(answer: Any, is_right: Callable[[Any], Any]) -> None:
    """Check the answer to an exercise, and print the result.

    Args:
        answer (Any): The learner's answer, or None if there is none yet.
        is_right (Callable): Returns whether an answer is correct.

    Raises:
        AssertionError: If the answer is incorrect.
    """
    if answer is None:
        print("Not answered yet.")
    elif is_right(answer):
        print("That is right.")
    else:
        raise AssertionError("That is not it yet. Read the exercise again, or open the solution.")


def check_exercise(chapter: str, number: int, notebook: dict[str, Any]) -> None:
    """Run a chapter's check of one exercise, without showing the check's code.

    Args:
        chapter (str): The chapter's name, such as "tabnet".
        number (int): The exercise's number, from 1.
        notebook (dict[str, Any]): The learner's `globals()`.

    Raises:
        AssertionError: If the answer is incorrect.
    """
    paths = [
        root / "notebooks" / f"{chapter}.ipynb"
        for root in (find_book_root(), get_shipped_book_root())
    ]
    sources = notebooks.read_tagged_sources(next(filter(Path.exists, paths)), "check")
    exec(sources[number - 1], notebook | {"check": check})
