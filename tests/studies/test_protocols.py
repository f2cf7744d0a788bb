import os

import pytest

from xnn_lib.cli import main
from xnn_lib.studies.jobs import find_records, get_record_key
from xnn_lib.studies.protocols import STUDIES
from xnn_lib.studies.runner import run_study


@pytest.mark.parametrize("study", STUDIES)
def test_shipped_records_match_jobs(study):
    record_keys = sorted(map(get_record_key, find_records(study)))
    if not record_keys and STUDIES[study].needs_gpu:
        pytest.skip("has not been recorded on a GPU")
    assert record_keys
    assert record_keys == sorted(job.key for job in STUDIES[study].make_jobs())


@pytest.mark.parametrize("study", STUDIES)
def test_shipped_records_exclude_quick_runs(study):
    assert not any("quick" in record for record in find_records(study))


@pytest.mark.slow
@pytest.mark.skipif("XNN_DATA_DIR" not in os.environ, reason="needs XNN_DATA_DIR")
@pytest.mark.parametrize(
    "study, datasets, model_prefixes, tolerance",
    [
        ("rules", ["german-credit", "churn", "california-housing"], "XNNRules", 0.004),
        ("rules", ["german-credit"], "XGBoost, tuned", 0.004),
        ("xnntab-performance", ["churn"], "XNNTab", 0.01),
        ("masks", ["churn"], ("TabNet", "InterpreTabNet", "Strict masks"), 0.02),
    ],
)
def test_shipped_scores_are_reproducible(study, datasets, model_prefixes, tolerance, tmp_path):
    """Processors round differently, and training amplifies that, so scores agree approximately."""
    jobs = STUDIES[study].make_jobs(datasets, folds=1)
    sampled_jobs = [job for job in jobs if job.model_name.startswith(model_prefixes)]
    shipped_records = {get_record_key(record): record for record in find_records(study)}
    assert sampled_jobs
    for actual in run_study(sampled_jobs, tmp_path / "study.jsonl"):
        expected = shipped_records[get_record_key(actual)]
        metric = next(iter(actual["scores"]))
        assert actual["digest"] == expected["digest"]
        assert actual["scores"][metric] == pytest.approx(expected["scores"][metric], abs=tolerance)


@pytest.mark.slow
def test_every_study_runs_in_quick_mode(tmp_path):
    assert main(["reproduce", "--quick", "--out", str(tmp_path)]) == 0
    expected_count = sum(study.quick_options is not None for study in STUDIES.values())
    assert len(list(tmp_path.iterdir())) == expected_count
