"""The `gpu` study, run on the CPU."""

from itertools import count
from types import SimpleNamespace

import pytest

from xnn_lib.studies import gpu_benchmark
from xnn_lib.studies.jobs import Job, run_job
from xnn_lib.training import Trainer


@pytest.fixture(scope="module")
def record():
    """A run on a clock that advances by one second at each reading."""
    pytest.importorskip("pytorch_tabnet")
    parameters = {"network": "TabNet", "rounds": 1, "baseline_fits": False, "predicted_rows": 10}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XNN_DEVICE", "cpu")
        patch.setattr(gpu_benchmark, "time", SimpleNamespace(perf_counter=count().__next__))
        return run_job(Job("adult:numeric:100", "TabNet", "gpu.time_network", 0, 0, parameters))


def test_time_network_times_one_equal_epoch_for_each_contender(record):
    epochs = {name: times["epochs"] for name, times in record["details"]["times"].items()}
    expected = [{"seconds": 1, "batch_size": 16, "batch_count": 4}]
    assert epochs == {"gpu": expected, "cpu": expected, "pytorch-tabnet": expected}


def test_time_network_omits_baseline_fits(record):
    assert [name for name, times in record["details"]["times"].items() if "fit" in times] == ["gpu"]


def test_time_network_records_actual_device(record):
    assert record["details"]["device"] == "cpu"


def test_time_network_removes_epoch_callback(record):
    assert Trainer.epoch_callbacks == []
