"""The steps of `xnn report`: prepare, split, fit, analyze and write."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from xnn_lib.errors import InputWarning
from xnn_lib.report.analysis import analyze_fit
from xnn_lib.report.data_preparation import prepare_data
from xnn_lib.report.holdout import make_holdout
from xnn_lib.report.model_fitting import fit_on_holdout
from xnn_lib.report.outputs import Report, build_report, check_output_directory, write_files
from xnn_lib.report.report_options import parse_options


def make_report(
    table: str | PathLike | pd.DataFrame,
    target: str,
    out: str | PathLike | None = None,
    *,
    overwrite: bool = False,
    verbose: bool = False,
    **options: Any,
) -> Report:
    """Fit an XNNRules model to a table, score it on test rows, and describe the results.

    Args:
        table (str, PathLike or DataFrame): A file's path, or a table that includes the target.
        target (str): The column to predict.
        out (str, PathLike or None): The directory for report.html, report.ipynb, model.xnn,
            model.sql and model.py. None writes nothing.
        overwrite (bool): Whether to replace an earlier report in that directory.
        verbose (bool): Whether to show a progress bar.
        **options: The options of `xnn report`, with `_` for `-`, such as `max_rules=20`,
            `drop=["name"]`, `monotone={"age": 1}` or `special={"months": [-7, -9]}`.

    Returns:
        Report: The model, its scores, the findings and the HTML page.

    Raises:
        InputError: If the table or an option is invalid, if no usable test set exists, or if
            `out` holds a report and `overwrite` is False.

    >>> import pandas as pd
    >>> from xnn_lib.datasets import load_dataset
    >>> from xnn_lib.report import make_report
    >>> table = pd.concat(load_dataset("adult"), axis=1).head(2000)
    >>> report = make_report(table, "income", "adult", max_rules=5, drop=["fnlwgt"])
    >>> len(report.model.rules_), report.warnings
    (5, [])
    """
    if out:
        check_output_directory(Path(out), overwrite)
    with tqdm(total=3, desc="Reading", unit="step", leave=False, disable=not verbose) as progress:
        data = prepare_data(table, parse_options(target, **options))
        progress.set_description("Fitting")
        progress.update()
        fit = fit_on_holdout(data, make_holdout(data))
        progress.set_description("Checking")
        progress.update()
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # of auxiliary fits
            report = build_report(analyze_fit(fit))
    if out:
        write_files(report, data, Path(out), overwrite)
    return report
