"""The examples and figures in the docstrings, the manual and the README."""

import doctest
import importlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xnn_lib.studies.papers import printed_explanation, quoted
from xnn_lib.studies.results import details_of, labels_as_stated, results

ROOT = Path(__file__).parents[1]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "xnn_lib").rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_pass(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(importlib.import_module(module_name), globs={})
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize("page", ["README.md", "book/manual/models.md", "book/manual/report.md"])
def test_manual_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    text = (ROOT / page).read_text(encoding="utf-8")
    for source in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(source, namespace)
    assert len(namespace["model"].rules_) > 0
    if page.endswith("models.md"):  # the Dask example
        actual = pd.read_parquet("scored").sort_index()["probability"]
        assert actual.tolist() == namespace["model"].predict_proba(namespace["X"])[:, 1].tolist()


def test_workshop_plans_sum_to_their_durations():
    text = (ROOT / "book/manual/workshop.md").read_text(encoding="utf-8")
    minutes = {
        plan.split(":")[0]: sum(map(int, re.findall(r"\n\| (\d+) \|", plan)))
        for plan in text.split("\n### ")[1:]
    }
    assert minutes == {"Ninety minutes": 90, "Three hours": 180, "Seven hours": 420}


def compute_xnntab_figures():
    accuracy = results("xnntab-performance").groupby(["model", "table"])["accuracy"].mean()
    paper_accuracy = quoted("xnntab", "table_1").loc["XNNTab", "accuracy"]
    values = [*accuracy["XNNTab"][["adult-full:numeric", "churn"]], *paper_accuracy]
    return [f"{value:.3f}" for value in values]


def compute_faithfulness_figures():
    examples = [printed_explanation(number) for number in (4, 5)]
    shares = [np.average(terms["holds"], weights=terms["log-odds"].abs()) for terms in examples]
    rerun = labels_as_stated(results("xnntab-labels")).loc["adult-full:numeric"].mean()
    shares += [rerun[f"{kind}_share"] for kind in ("true", "false", "unlabelled")]
    auc = results("xnntab-strict").groupby("model")["auc"].mean()
    return [*(f"{share:.0%}" for share in shares), f"{auc['XNNTab'] - auc['XNNTab, strict']:.3f}"]


def compute_interpretabnet_figures():
    accuracy = results("interpretabnet").groupby(["model", "table"])["accuracy"].mean()
    paper_accuracy = quoted("interpretabnet", "table_1").loc["InterpreTabNet"]
    return [
        *(f"{value:.1%}" for value in accuracy["InterpreTabNet"][["covertype", "poker-dealt"]]),
        *(f"{value:.2f}%" for value in paper_accuracy[["covertype", "poker"]]),
    ]


def compute_rules_figures():
    runs = results("rules").dropna(subset="auc")
    runs = runs[[parameters.get("max_rules", 50) == 50 for parameters in runs["parameters"]]]
    auc = runs.groupby("model")["auc"].mean()
    return [f"{auc[model]:.3f}" for model in ("XNNRules", "EBM", "XGBoost, tuned")]


def compute_strict_mask_figures():
    runs = details_of(results("interpretabnet"))
    means = runs.groupby(["model", "table"])[["accuracy", "changed"]].mean()
    assert not means.loc["Strict masks", "changed"].any()  # the README says "none"
    return [
        f"{means.loc['InterpreTabNet', 'changed'].mean():.0%}",
        f"{means.loc[('Strict masks', 'covertype'), 'accuracy']:.1%}",
        f"{means.loc[('InterpreTabNet', 'covertype'), 'accuracy']:.1%}",
    ]


def compute_speed_figures():
    runs = results("speed")
    seconds = pd.DataFrame(runs["details"].tolist(), [runs["table"], runs["model"]]).sort_index()
    fit_seconds = seconds["fit"].unstack()
    speedups = (fit_seconds["EBM"] / fit_seconds["XNNRules"]).dropna()
    predict_seconds = seconds.loc[("adult-full", "XNNRules"), "predict_million"]
    return [f"{speedups.min():.0f}", f"{speedups.max():.0f}", f"{predict_seconds:.1f}"]


def test_readme_figures_equal_records():
    lines = (ROOT / "README.md").read_text(encoding="utf-8").splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if re.search(r"\| `\w+` \|$", line)]
    actual = {row[2].strip("`"): re.findall(r"\d+(?:\.\d+)?%?", row[1]) for row in rows}
    assert actual == {
        "xnntab_performance": compute_xnntab_figures(),
        "true_explanations": compute_faithfulness_figures(),
        "interpretabnet_results": compute_interpretabnet_figures(),
        "rules_model": compute_rules_figures(),
        "strict_masks": compute_strict_mask_figures(),
        "speed": compute_speed_figures(),
    }
