"""A study's results as a DataFrame: shipped records where they match, and new runs otherwise."""

from typing import Any

import pandas as pd

from xnn_lib.publishing.paths import compute_library_digest, get_build_directory
from xnn_lib.studies.jobs import find_records, get_record_key
from xnn_lib.studies.protocols import STUDIES
from xnn_lib.studies.runner import run_study


def results(study: str, recompute: bool = False, **choices: Any) -> pd.DataFrame:
    """Return a study's results, running any job that has no shipped record.

    New runs are cached under `_build/results` until the library changes. They never change the
    shipped records.

    Args:
        study (str): A name that `xnn reproduce` lists.
        recompute (bool): Run every job, ignoring both the shipped records and the cache.
        **choices: Arguments of the study's protocol, such as `tables`, `folds` or `seeds`.

    Returns:
        pandas.DataFrame: One row per run, with a column for each record field and each score.
        The column `recorded` is True for a shipped record, and False for a new run.

    Raises:
        KeyError: If no study has that name.
        InputError: If a new run needs a package or dataset that is unavailable.
    """
    jobs = STUDIES[study].make_jobs(**choices)
    shipped_records = [] if recompute else find_records(study)
    records = {get_record_key(record): record | {"recorded": True} for record in shipped_records}
    if pending := [job for job in jobs if job.key not in records]:
        path = get_build_directory() / "results" / compute_library_digest() / f"{study}.jsonl"
        prefix = "all" if recompute else None
        is_timed = STUDIES[study].is_timed
        new_records = run_study(pending, path, prefix, is_timed=is_timed, is_quiet=True)
        records |= {get_record_key(record): record | {"recorded": False} for record in new_records}
    runs = pd.DataFrame([records[job.key] for job in jobs])
    return runs.join(pd.DataFrame(runs.pop("scores").tolist()))


def details_of(runs: pd.DataFrame) -> pd.DataFrame:
    """Expand each run's `parameters` and `details` into columns.

    Args:
        runs (pandas.DataFrame): Rows of the output of `results`.

    Returns:
        pandas.DataFrame: `runs`, with a further column for each parameter and detail that is not
        already a column. A nested one gets a dotted name, such as `active.mean`.
    """
    fields = [run.parameters | run.details for run in runs.itertuples()]
    expanded = pd.json_normalize(fields, max_level=1).set_axis(runs.index)
    return runs.join(expanded.drop(columns=runs.columns, errors="ignore"))


def labels_as_stated(runs: pd.DataFrame) -> pd.DataFrame:
    """Select the label metrics that the XNNTab paper's own hyperparameters gave.

    Args:
        runs (pandas.DataFrame): The output of `results("xnntab-labels")`.

    Returns:
        pandas.DataFrame: One row per dataset and seed, indexed by dataset. The columns are the
        feature and rule counts, the faithfulness metrics and `active`, the mean number of active
        features in a row.
    """
    is_stated = [parameters.keys() == {"preset", "labellings"} for parameters in runs["parameters"]]
    stated_runs = runs[is_stated]
    metrics = [
        details["labellings"][0]["found"] | {"active": details["active"]["mean"]}
        for details in stated_runs["details"]
    ]
    return pd.DataFrame(metrics, stated_runs["table"])


def provenance(runs: pd.DataFrame, study: str) -> str:
    """Describe how many of the runs are shipped records, and how many are new.

    Args:
        runs (pandas.DataFrame): Rows of the output of `results`.
        study (str): The study's name, for the command that the text quotes.

    Returns:
        str: One or two sentences of Markdown.
    """
    recorded_count = int(runs["recorded"].sum())
    new_count = len(runs) - recorded_count
    if not recorded_count:
        return f"All {new_count} runs were trained for this page."
    source = f"These are **recorded results**: {recorded_count} runs of `xnn reproduce {study}`."
    return f"{source} Another {new_count} were trained for this page." if new_count else source
