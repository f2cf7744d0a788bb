"""`xnn reproduce`: list the studies, run one, or compare estimators on the user's own dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from xnn_lib.datasets import SOURCES
from xnn_lib.errors import InputError, suggest_choice
from xnn_lib.files.table_writer import write_table
from xnn_lib.publishing.paths import get_build_directory
from xnn_lib.studies.jobs import ModelSpec, find_records, get_shipped_path, make_jobs
from xnn_lib.studies.protocols import STUDIES, TUNED_XGBOOST
from xnn_lib.studies.runner import run_study
from xnn_lib.studies.sklearn_trainers import parse_estimator
from xnn_lib.studies.splits import N_FOLDS
from xnn_lib.studies.study_datasets import load_study_dataset, name_file_dataset


def describe_studies() -> str:
    """List each study with its run count, its recorded time and its protocol's summary line."""
    lines = ["Expected times are the sums over the recorded runs. Parallel workers divide them."]
    for name, study in STUDIES.items():
        time_field = "seconds" if study.is_timed or name == "narrations" else "cpu_seconds"
        minutes = sum(record[time_field] for record in find_records(name)) / 60
        summary = (study.protocol.__doc__ or "").splitlines()[0]
        lines.append(f"\n{name}: {len(study.make_jobs())} runs, about {minutes:,.0f} minutes")
        lines.append(f"  {summary}")
    lines.append("\nown: compare your estimators with ours, on the same folds of your dataset")
    return "\n".join(lines)


def run_named_study(
    name: str,
    output_directory: Path | None = None,
    rerun_prefix: str | None = None,
    quick: bool = False,
    **options: Any,
) -> str:
    """Run the jobs of the study `name`, or of "all", that have no record, and return a summary.

    `rerun_prefix` and `options` are passed to `run_study`.
    A quick run uses small datasets and a separate file, and marks each record with `quick`.
    """
    if name == "all":
        return "\n".join(
            _describe_missing_gpu(study_name, quick)
            or run_named_study(study_name, output_directory, rerun_prefix, quick, **options)
            for study_name, study in STUDIES.items()
            if study.quick_options is not None
        )
    if name not in STUDIES:
        suggestion = suggest_choice(name, [*STUDIES, "own"])
        raise InputError(f"There is no study named {name!r}. {suggestion}")
    if message := _describe_missing_gpu(name, quick):
        raise InputError(message)

    study = STUDIES[name]
    if quick:
        if study.quick_options is None:
            raise InputError(f"The study {name!r} has no quick mode. Run it without --quick.")
        jobs = study.make_jobs(**study.quick_options)
        path = (output_directory or get_build_directory() / "quick") / f"{name}.quick.jsonl"
        options["extra_fields"] = {"quick": True}
    else:
        jobs = study.make_jobs()
        path = get_shipped_path(name)
        if output_directory:
            path = output_directory / path.name
    records = run_study(jobs, path, rerun_prefix, is_timed=study.is_timed, **options)
    hint = "" if output_directory or quick else " To recompute them, add --out DIR."
    return f"{path} holds all {len(records)} runs of {name}.{hint}"


def _describe_missing_gpu(name: str, is_quick: bool) -> str | None:
    """Return a message if the study `name` needs a GPU and the selected device is the CPU."""
    if is_quick or not STUDIES[name].needs_gpu:
        return None
    from xnn_lib.training.devices import select_device  # deferred, because it imports torch

    if select_device("auto").type == "cuda":
        return None
    return (
        f"The study {name!r} was not run: it requires the device 'cuda'; got 'cpu'. "
        "With --quick it runs on any device."
    )


def compare_estimators(
    source: str | None,
    target: str | None,
    estimator_expressions: Sequence[str],
    output_directory: Path | None,
    rerun_prefix: str | None = None,
    quick: bool = False,
    **options: Any,
) -> str:
    """Cross-validate the estimators, our defaults and a tuned XGBoost, and return the mean scores.

    `source` is a dataset's name or, with `target`, a file's path. `output_directory` gets the
    records as own.jsonl, and each model's means and standard deviations as own.csv and own.tex.
    `rerun_prefix` and `options` are passed to `run_study`.
    """
    if not source or not output_directory:
        raise InputError("The study 'own' requires --table, a file or a dataset, and --out DIR.")
    if source not in SOURCES and not target:
        suggestion = suggest_choice(source, SOURCES)
        raise InputError(f"No dataset is named {source!r}. {suggestion} For a file, add --target.")
    for expression in estimator_expressions:
        parse_estimator(expression)  # raises now, before any job starts
    dataset = name_file_dataset(source, target) if target else source
    defaults = [f"xnn_lib.{name}Classifier" for name in ("XNNRules", "XNNTab", "InterpreTabNet")]
    if load_study_dataset(dataset).is_regression:
        defaults = ["xnn_lib.XNNRulesRegressor"]
    expressions = dict.fromkeys([*estimator_expressions, *defaults])
    specs = [ModelSpec(text, "baselines.estimator", text=text) for text in expressions]
    jobs = make_jobs([dataset], [*specs, TUNED_XGBOOST], fold_count=1 if quick else N_FOLDS)
    path = output_directory / ("own.quick.jsonl" if quick else "own.jsonl")
    records = run_study(jobs, path, rerun_prefix, **options)

    rows = [{"model": run["model"], **run["scores"], "seconds": run["seconds"]} for run in records]
    by_model = pd.DataFrame(rows).groupby("model", sort=False)
    means = by_model.mean().round(4)
    summary = means.join(by_model.std().drop(columns="seconds").add_suffix("_sd").round(4))
    write_table(summary.reset_index(), path.with_suffix(".csv"))
    latex = summary.rename_axis(None).to_latex(escape=True, float_format="%.4f", na_rep="")
    path.with_suffix(".tex").write_text(latex, encoding="utf-8")
    return f"{means.to_string()}\nWrote {path.stem}.csv and {path.stem}.tex in {path.parent}"
