import pytest

from xnn_lib.publishing import paths
from xnn_lib.studies import results
from xnn_lib.studies.jobs import find_records, get_shipped_path
from xnn_lib.studies.protocols import STUDIES, Study

STUDY_NAME = "xnntab-search"


@pytest.fixture(autouse=True)
def add_unrecorded_job(make_tree_jobs, executed_jobs, tmp_path, monkeypatch):
    """Make the study one job that has a shipped record, and one that has none."""
    jobs = STUDIES[STUDY_NAME].make_jobs(tables=["churn"]) + make_tree_jobs(1)
    monkeypatch.setitem(STUDIES, STUDY_NAME, Study(lambda count=2: jobs[:count], None))
    monkeypatch.setattr(results, "get_build_directory", lambda: tmp_path)


def test_results_runs_only_jobs_without_shipped_records(executed_jobs, make_tree_jobs):
    assert results.results(STUDY_NAME)["recorded"].tolist() == [True, False]
    assert executed_jobs == make_tree_jobs(1)


def test_results_passes_choices_to_protocol():
    assert len(results.results(STUDY_NAME, count=1)) == 1


def test_results_leaves_shipped_records_unchanged():
    expected = get_shipped_path(STUDY_NAME).read_bytes()
    results.results(STUDY_NAME)
    assert get_shipped_path(STUDY_NAME).read_bytes() == expected


def test_results_caches_runs_until_library_changes(executed_jobs, tmp_path, monkeypatch):
    shipped_records = find_records(STUDY_NAME)
    library_directory = tmp_path / "library"
    library_directory.mkdir()
    monkeypatch.setattr(paths, "PACKAGE_DIRECTORY", library_directory)
    monkeypatch.setattr(results, "compute_library_digest", paths.compute_library_digest.__wrapped__)
    monkeypatch.setattr(results, "find_records", lambda study: shipped_records)
    run_counts = []
    for source in ("x = 1", "x = 1", "x = 2"):
        (library_directory / "model.py").write_text(source, encoding="utf-8")
        results.results(STUDY_NAME)
        run_counts.append(len(executed_jobs))
    assert run_counts == [1, 1, 2]


def test_provenance_counts_new_runs():
    assert "Another 1" in results.provenance(results.results(STUDY_NAME), STUDY_NAME)
