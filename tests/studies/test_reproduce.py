from unittest.mock import Mock

import pandas as pd
import pytest

from xnn_lib.cli import main
from xnn_lib.errors import InputError
from xnn_lib.studies import reproduce, runner
from xnn_lib.studies.jobs import read_records, run_job
from xnn_lib.studies.protocols import STUDIES, TUNED_XGBOOST
from xnn_lib.studies.sklearn_trainers import parse_estimator

TREE_EXPRESSION = "sklearn.tree.DecisionTreeClassifier(max_depth=3)"
RULES_EXPRESSION = "xnn_lib.XNNRulesClassifier(max_rules=2, teacher=False)"


@pytest.fixture(scope="module", autouse=True)
def avoid_worker_processes():
    """Run jobs in this process, except XGBoost's, which on macOS cannot share one with torch."""
    run_in_processes = runner._run_in_processes

    def run_jobs(jobs, worker_count, thread_count):
        if jobs[0].trainer_id == TUNED_XGBOOST.trainer_id:
            return run_in_processes(jobs, 1, thread_count)
        return map(run_job, jobs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "_run_in_processes", run_jobs)
        yield


@pytest.fixture(scope="module")
def quick_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("quick")
    assert main(["reproduce", "xnntab-search", "--quick", "--out", str(directory)]) == 0
    return directory


def test_quick_mode_writes_separate_file(quick_directory):
    assert [path.name for path in quick_directory.iterdir()] == ["xnntab-search.quick.jsonl"]


def test_quick_mode_marks_records(quick_directory):
    (record,) = read_records(quick_directory / "xnntab-search.quick.jsonl")
    assert record["quick"]


def test_reproduce_rejects_gpu_study_on_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("XNN_DEVICE", "cpu")
    with pytest.raises(InputError, match="requires the device 'cuda'; got 'cpu'"):
        reproduce.run_named_study("gpu", tmp_path)


@pytest.mark.parametrize("quick, expected", [(False, "'gpu' was not run"), (True, "4 runs of gpu")])
def test_reproduce_all_skips_gpu_study_on_cpu_unless_quick(quick, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("XNN_DEVICE", "cpu")
    monkeypatch.setattr(reproduce, "STUDIES", {"gpu": STUDIES["gpu"]})
    monkeypatch.setattr(reproduce, "run_study", lambda jobs, *args, **options: jobs)
    assert expected in reproduce.run_named_study("all", tmp_path, quick=quick)


@pytest.fixture(scope="module")
def comparison_directory(customer_csv, tmp_path_factory):
    directory = tmp_path_factory.mktemp("comparison")
    arguments = ["--table", str(customer_csv), "--target", "status", "--out", str(directory)]
    arguments += ["--estimator", TREE_EXPRESSION]
    arguments += ["--estimator", RULES_EXPRESSION]
    assert main(["reproduce", "own", "--quick", *arguments]) == 0
    return directory


def test_comparison_lists_user_estimators_before_defaults(comparison_directory):
    model_names = pd.read_csv(comparison_directory / "own.quick.csv")["model"]
    assert len(model_names) == 6
    assert model_names[0] == TREE_EXPRESSION


def test_comparison_scores_every_model(comparison_directory):
    assert (pd.read_csv(comparison_directory / "own.quick.csv")["auc"] > 0.6).all()


def test_comparison_escapes_latex(comparison_directory):
    assert r"max\_depth" in (comparison_directory / "own.quick.tex").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "rerun_prefix, expected_count", [(None, 0), ("sklearn", 1), ("xnn_lib.XNNRules", 2), ("all", 6)]
)
def test_comparison_reruns_only_models_with_prefix(
    rerun_prefix, expected_count, comparison_directory, customer_csv, monkeypatch
):
    run_in_processes = Mock(return_value=[])
    monkeypatch.setattr(runner, "_run_in_processes", run_in_processes)
    arguments = [str(customer_csv), "status", [TREE_EXPRESSION, RULES_EXPRESSION]]
    reproduce.compare_estimators(*arguments, comparison_directory, rerun_prefix, quick=True)
    assert sum(len(call.args[0]) for call in run_in_processes.call_args_list) == expected_count


@pytest.mark.parametrize("expression", ["Tree", "a.B(1)", "a.B(x=open('f'))", "a.B(", ""])
def test_parse_estimator_rejects_invalid_expression(expression):
    with pytest.raises(InputError, match="--estimator"):
        parse_estimator(expression)
