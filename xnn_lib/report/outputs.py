"""The `Report` that `make_report` returns, and the five files that it writes."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import nbformat
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from xnn_lib.atomic_writes import lock_path, write_atomically
from xnn_lib.errors import InputError
from xnn_lib.explanations.rendering.html_elements import render_block
from xnn_lib.explanations.widgets import what_if
from xnn_lib.report import findings, page
from xnn_lib.report.analysis import Analysis
from xnn_lib.report.breakdowns import compute_calibration
from xnn_lib.report.data_preparation import PreparedData
from xnn_lib.report.holdout import Holdout
from xnn_lib.xnnrules.estimators import RulesModel
from xnn_lib.xnnrules.export.target_description import quote_for_comment

FILE_NAMES = ("report.html", "model.xnn", "model.sql", "model.py", "report.ipynb")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The result of `make_report`. Printing it gives its warnings, findings and notes.

    Attributes:
        model (XNNRulesClassifier or XNNRulesRegressor): The fitted model. Unless `refit` was set,
            it has not seen the test rows.
        warnings (list of str): Leakage, drift and other reasons to distrust the scores.
        findings (list of str): The model's accuracy, and the columns that it depends on most.
        notes (list of str): Decisions about the input, such as dropped rows and columns.
        columns (DataFrame): A row for each input column: its name (`Column`), type (`Read as`),
            missing value count (`Missing`), and whether it is used or why it was dropped (`Use`).
        scores (DataFrame): (metrics, 3) test scores with their 95% confidence intervals, as text,
            for the model, the boosting baseline and the constant baseline.
        leaks (dict): {column: evidence} for each column that may leak the target.
        holdout (Holdout): The split of the rows that were used: the boolean masks `train` and
            `test` and the integer `groups`, each of shape (rows,), and a `description`.
        calibration (DataFrame): For up to ten bins of test rows, the mean `predicted` and
            `observed` value, and the latter's standard `error`.
        quantity (str): The predicted quantity, in words.
        what_if (str): An HTML form in which to edit a row and see its prediction.
        html (str): The content of report.html.
    """

    model: RulesModel
    warnings: list[str]
    findings: list[str]
    notes: list[str]
    columns: pd.DataFrame
    scores: pd.DataFrame
    leaks: dict[str, str]
    holdout: Holdout
    calibration: pd.DataFrame
    quantity: str
    what_if: str
    html: str

    def plot_calibration(self, ax: Axes | None = None) -> Axes:
        """Plot the observed against the predicted mean, for each bin of test rows.

        Args:
            ax (Axes or None): The axes to draw on. None creates a figure.

        Returns:
            Axes: The axes of the plot.
        """
        return page.plot_calibration(self.calibration, self.quantity, ax)

    def __repr__(self) -> str:
        return "\n".join([*self.warnings, *self.findings, *self.notes])


def build_report(analysis: Analysis) -> Report:
    fit = analysis.fit
    examples = page.choose_examples(fit)
    fields: dict[str, Any] = {
        "model": fit.model,
        "warnings": findings.list_warnings(analysis),
        "findings": findings.list_findings(analysis),
        "notes": findings.list_notes(fit),
        "columns": page.make_column_table(fit),
        "scores": page.make_score_table(analysis.scores),
        "leaks": analysis.leaks,
        "holdout": fit.holdout,
        "calibration": compute_calibration(fit),
        "quantity": fit.data.quantity,
        "what_if": what_if(fit.model, examples),
    }
    return Report(**fields, html=page.render_page(analysis, examples, fields))


def check_output_directory(directory: Path, overwrite: bool) -> None:
    if directory.exists() and not directory.is_dir():
        raise InputError(f"--out must be a directory, but {directory} is a file.")
    for path in (directory / name for name in FILE_NAMES):
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another --out, or add --overwrite.")


def write_files(report: Report, data: PreparedData, directory: Path, overwrite: bool) -> None:
    """Write temporary files, and move them into place only when all are complete."""
    with lock_path(directory), ExitStack() as stack:
        check_output_directory(directory, overwrite)  # a concurrent run may have written there
        writers = {name: write_atomically(directory / name, overwrite) for name in FILE_NAMES}
        paths = {name: stack.enter_context(writer) for name, writer in writers.items()}
        paths["report.html"].write_text(report.html, encoding="utf-8")
        report.model.save(paths["model.xnn"])
        paths["model.py"].write_text(report.model.to_python(), encoding="utf-8")
        paths["model.sql"].write_bytes(_make_query(report, data).encode("utf-8"))
        paths["report.ipynb"].write_text(_make_notebook(report, data), encoding="utf-8")


def _make_query(report: Report, data: PreparedData) -> str:
    """Return model.sql. If SQL cannot express the model, it gives the reason and fails to run."""
    exposure = data.options.exposure or None
    try:
        return report.model.to_sql(page.SQL_TABLE_NAME, exposure=exposure, predictions=True) + ";\n"
    except InputError as error:
        return f"-- {quote_for_comment(error)}\nSELECT * FROM xnn_model_cannot_be_written_in_sql;\n"


def _make_notebook(report: Report, data: PreparedData) -> str:
    """Return report.ipynb: the call that reproduces the report, with its outputs filled in."""
    table = repr(data.source_path) if data.source_path else "None  # put the DataFrame here"
    # `tolist` converts a NumPy scalar, whose repr would need an import.
    options = {name: np.asarray(value).tolist() for name, value in asdict(data.options).items()}
    parameters = [f"table = {table}", *(f"{name} = {value!r}" for name, value in options.items())]
    arguments = "".join(f"    {name}={name},\n" for name in options)
    call = "from IPython.display import HTML\n\nfrom xnn_lib.report import make_report\n\n"
    call += f"report = make_report(\n    table,\n{arguments})\nreport"
    png_url = page.render_calibration_png(report.calibration, report.quantity)
    cell_outputs = {
        call: {"text/plain": repr(report)},
        "report.columns": {"text/html": render_block(report.columns.to_html())},
        "report.scores": {"text/html": render_block(report.scores.to_html())},
        "report.plot_calibration();": {"image/png": png_url.partition("base64,")[2]},
        "report.model": {"text/html": report.model.to_html()},
        "HTML(report.what_if)": {"text/html": report.what_if},
    }
    cells = [
        new_markdown_cell("# Report\n\nChange a parameter and run every cell to make it again."),
        new_code_cell("\n".join(parameters), metadata={"tags": ["parameters"]}),
    ]
    for code, output in cell_outputs.items():
        cells.append(new_code_cell(code, outputs=[new_output("display_data", output)]))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.writes(new_notebook(cells=cells, metadata={"kernelspec": kernel}))
