import numpy as np
import pytest

from xnn_lib.studies import runner
from xnn_lib.studies.jobs import Job, run_job


@pytest.fixture(scope="session")
def make_tree_jobs():
    """A factory of distinct jobs, each of which takes milliseconds."""
    parameters = {"text": "sklearn.tree.DecisionTreeClassifier(max_depth=3)"}

    def make_jobs(count, dataset="adult:numeric:800"):
        return [
            Job(dataset, "tree", "baselines.estimator", i % 5, i // 5, parameters)
            for i in range(count)
        ]

    return make_jobs


@pytest.fixture
def executed_jobs(monkeypatch):
    """Make the runner run its jobs in this process, and list them."""
    executed = []

    def run_in_this_process(jobs, worker_count, thread_count):
        executed.extend(jobs)
        return map(run_job, jobs)

    monkeypatch.setattr(runner, "_run_in_processes", run_in_this_process)
    return executed


@pytest.fixture(scope="module")
def customer_csv(make_customers, tmp_path_factory):
    """A file with the target `status`, and two consecutive rows for each of 200 customers."""
    X, y, _ = make_customers(400)
    path = tmp_path_factory.mktemp("data") / "customers.csv"
    X.assign(status=y, customer_id=np.arange(400) // 2).to_csv(path, index=False)
    return path
