import contextlib
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

from xnn_lib.errors import InputError
from xnn_lib.studies import runner
from xnn_lib.studies.jobs import Job, read_records, run_job
from xnn_lib.studies.runner import run_study
from xnn_lib.studies.study_datasets import hash_dataset, load_study_dataset, name_file_dataset

KILLED_STUDY_JOB_COUNT = 100


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
        process.wait(timeout=0 if process.status() == psutil.STATUS_ZOMBIE else 3)
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_run_study_writes_all_record_fields(make_tree_jobs, executed_jobs, tmp_path):
    (record,) = run_study(make_tree_jobs(1), tmp_path / "study.jsonl")
    job_fields = ["table", "model", "trainer", "fold", "seed", "parameters"]
    result_fields = ["scores", "digest", "rows", "seconds", "cpu_seconds", "hardware", "details"]
    assert list(record) == [*job_fields, *result_fields, "commit"]


def test_run_study_runs_only_jobs_without_records(make_tree_jobs, executed_jobs, tmp_path):
    path = tmp_path / "study.jsonl"
    first_records = run_study(make_tree_jobs(2), path)
    assert run_study(make_tree_jobs(3), path)[:2] == first_records
    assert executed_jobs == make_tree_jobs(3)
    assert len(read_records(path)) == 3


def test_run_study_adds_record_for_changed_dataset(
    make_tree_jobs, executed_jobs, customer_csv, tmp_path
):
    path = tmp_path / "study.jsonl"
    csv_path = tmp_path / "customers.csv"
    for row_count in (400, 300):
        pd.read_csv(customer_csv)[:row_count].to_csv(csv_path, index=False)
        load_study_dataset.cache_clear()
        hash_dataset.cache_clear()
        run_study(make_tree_jobs(1, name_file_dataset(str(csv_path), "status")), path)
    assert len(read_records(path)) == 2


def test_run_locally_separates_libraries(monkeypatch):
    jobs = [
        Job("adult", "0", "ours.xnnrules"),
        Job("adult", "1", "boosters.tuned_xgboost"),
        Job("adult", "2", "ours.xnnrules_with_trees"),
        Job("adult", "3", "baselines.estimator", parameters={"text": "xgboost.XGBClassifier"}),
        Job("adult", "4", "baselines.estimator", parameters={"text": "xnn_lib.XNNTabClassifier"}),
    ]
    monkeypatch.setattr(runner, "_run_in_processes", lambda batch, *_, **__: [batch])
    batches = runner._run_locally(jobs, core_count=1, is_timed=False)
    assert list(batches) == [[jobs[0], jobs[2]], [jobs[1]], [jobs[3]], [jobs[4]]]


def run_until_killed(jobs, path, should_kill_runner):
    """Run a study in a subprocess, and kill it or its workers once it has saved two records."""
    call = f"run_study({jobs!r}, Path({str(path)!r}), workers=1)"
    script = f"from xnn_lib.studies.runner import *; {call}"
    process = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True)
    while len(read_records(path)) < 2 and process.poll() is None:
        time.sleep(0.02)
    children = psutil.Process(process.pid).children()
    workers = [child for child in children if "LokyProcess" in " ".join(child.cmdline())]
    assert workers
    for target in [process] if should_kill_runner else workers:
        target.kill()
    _, stderr = process.communicate(timeout=60)  # waits for every process that holds the pipe
    return SimpleNamespace(path=path, jobs=jobs, children=children, stderr=stderr)


@pytest.fixture(scope="module")
def killed_studies(make_tree_jobs, tmp_path_factory):
    jobs = make_tree_jobs(KILLED_STUDY_JOB_COUNT)
    directory = tmp_path_factory.mktemp("killed")
    return {
        "runner": run_until_killed(jobs, directory / "runner.jsonl", should_kill_runner=True),
        "workers": run_until_killed(jobs, directory / "workers.jsonl", should_kill_runner=False),
    }


@pytest.mark.parametrize("target", ["runner", "workers"])
def test_run_study_leaves_no_process_after_kill(killed_studies, target):
    assert [child for child in killed_studies[target].children if is_alive(child)] == []


@pytest.mark.parametrize("target", ["runner", "workers"])
def test_run_study_resumes_after_kill(killed_studies, target, executed_jobs):
    study = killed_studies[target]
    saved_records = read_records(study.path)
    assert 2 <= len(saved_records) < KILLED_STUDY_JOB_COUNT
    records = run_study(study.jobs[: len(saved_records) + 2], study.path)
    assert len(executed_jobs) == 2
    assert all(record in records for record in saved_records)


def test_run_study_reports_killed_worker(killed_studies):
    assert f"InputError: {runner.WORKER_KILLED_MESSAGE}" in killed_studies["workers"].stderr


@pytest.fixture(scope="module")
def cluster():
    """A Dask cluster of one single-threaded worker, which is restarted if it is killed."""
    distributed = pytest.importorskip("dask.distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


def test_cluster_gives_same_scores_as_local_run(cluster, make_tree_jobs, tmp_path):
    jobs = make_tree_jobs(6)
    records = run_study(jobs, tmp_path / "study.jsonl", scheduler=cluster.scheduler_address)
    assert [record["scores"] for record in records] == [run_job(job)["scores"] for job in jobs]


def test_single_core_cluster_runs_jobs_remotely(cluster, make_tree_jobs, tmp_path, monkeypatch):
    monkeypatch.setattr("xnn_lib.studies.jobs.make_split", None)  # a local run would fail
    path = tmp_path / "study.jsonl"
    (record,) = run_study(make_tree_jobs(1), path, scheduler=cluster.scheduler_address)
    assert record["scores"]["auc"] > 0.7


def test_cluster_rejects_different_dataset_copy(cluster, make_tree_jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "hash_dataset", lambda dataset: "another digest")
    with pytest.raises(InputError, match="dataset 'adult:numeric:800' differs"):
        run_study(make_tree_jobs(1), tmp_path / "study.jsonl", scheduler=cluster.scheduler_address)


def test_cluster_reschedules_jobs_of_killed_worker(cluster, make_tree_jobs, tmp_path, monkeypatch):
    with cluster.get_client() as client:
        (worker_pid,) = client.run(os.getpid).values()
    worker = psutil.Process(worker_pid)
    path = tmp_path / "study.jsonl"
    save_record = runner._save_record

    def save_record_with_kill(path, record):
        if not path.exists():
            worker.kill()
        save_record(path, record)

    monkeypatch.setattr(runner, "_save_record", save_record_with_kill)
    jobs = make_tree_jobs(10)
    records = run_study(jobs, path, scheduler=cluster.scheduler_address)
    assert not is_alive(worker)
    assert [record["scores"] for record in records] == [run_job(job)["scores"] for job in jobs]
