"""Run the jobs that have no record yet, and save each record as it arrives."""

import json
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from joblib import Parallel, cpu_count, delayed, parallel_config
from joblib.externals.loky import BrokenProcessPool, get_reusable_executor
from tqdm import tqdm

from xnn_lib.atomic_writes import lock_path, write_atomically
from xnn_lib.errors import InputError
from xnn_lib.publishing.paths import PACKAGE_DIRECTORY
from xnn_lib.studies.jobs import Job, Record, get_record_key, read_records, run_job
from xnn_lib.studies.study_datasets import hash_dataset
from xnn_lib.studies.trainer_registry import get_trainer_path

WORKER_KILLED_MESSAGE = "A worker was killed. Run the same command again to resume."


def run_study(
    jobs: Sequence[Job],
    path: Path,
    rerun_prefix: str | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    is_timed: bool = False,
    is_quiet: bool = False,
    extra_fields: Record | None = None,
) -> list[Record]:
    """Run the jobs with no record in `path`, and return every job's record.

    Models whose names start with `rerun_prefix` are run regardless; "all" matches every model.
    Jobs share `workers` local cores, or go to the Dask cluster at the address `scheduler`. If
    `is_timed`, they run locally and one at a time, each with all those cores. `extra_fields` are
    added to each new record. `is_quiet` hides the progress bar. The records are in the order of
    `jobs`.
    """
    records = _index_records(read_records(path))
    run_ids = [(job.key, hash_dataset(job.dataset)) for job in jobs]
    pending = []
    for job, run_id in zip(jobs, run_ids):
        is_rerun = rerun_prefix is not None and job.model_name.startswith(rerun_prefix)
        if is_rerun or rerun_prefix == "all" or run_id not in records:
            pending.append(job)
    extra_fields = {"commit": _get_git_commit(), **(extra_fields or {})}
    if scheduler and not is_timed:
        new_records = _run_on_cluster(pending, scheduler)
    else:
        new_records = _run_locally(pending, workers or cpu_count(), is_timed)
    for record in tqdm(new_records, path.stem, len(pending), unit="run", disable=is_quiet):
        _save_record(path, record | extra_fields)
    records = _index_records(read_records(path))
    return [records[run_id] for run_id in run_ids]


def _index_records(records: Iterable[Record]) -> dict[tuple[str, str], Record]:
    """Index records by their run id, (job key, dataset digest). The last duplicate wins."""
    return {(get_record_key(record), record["digest"]): record for record in records}


def _save_record(path: Path, record: Record) -> None:
    """Rewrite the file atomically, so that no line is truncated, and sorted, for small diffs."""
    with lock_path(path), write_atomically(path) as temporary_path:
        records = _index_records([*read_records(path), record])
        lines = [json.dumps(records[run_id], separators=(",", ":")) for run_id in sorted(records)]
        temporary_path.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


def _run_locally(jobs: list[Job], core_count: int, is_timed: bool) -> Iterator[Record]:
    """Give new processes to each timed job, or else to each library's jobs.

    On macOS, torch and a booster cannot share a process.
    """
    if is_timed:
        for job in jobs:
            yield from _run_in_processes([job], worker_count=1, thread_count=core_count)
        return
    batches: dict[str, list[Job]] = {}
    for job in jobs:
        # The library is the package of a user's estimator, or else the trainer's module.
        package = job.parameters.get("text", "").partition(".")[0]
        module = get_trainer_path(job.trainer_id).partition(":")[0]
        batches.setdefault(package or module, []).append(job)
    for batch in batches.values():
        yield from _run_in_processes(batch, worker_count=core_count, thread_count=1)


def _run_in_processes(jobs: list[Job], worker_count: int, thread_count: int) -> Iterator[Record]:
    # With n_jobs=1 joblib would run jobs in this process, so pre_dispatch limits the concurrency.
    options = {"initializer": _start_runner_watchdog, "initargs": (os.getpid(),)}
    n_jobs = max(worker_count, 2)
    with parallel_config("loky", n_jobs=n_jobs, inner_max_num_threads=thread_count, **options):
        pool = Parallel(return_as="generator_unordered", pre_dispatch=worker_count, batch_size=1)
        try:
            yield from pool(delayed(run_job)(job) for job in jobs)
        except BrokenProcessPool:
            raise InputError(WORKER_KILLED_MESSAGE) from None
    get_reusable_executor(reuse=True).shutdown()


def _start_runner_watchdog(runner_pid: int) -> None:
    """Start a thread that kills this worker and its descendants once the runner has exited."""

    def exit_with_runner() -> None:
        with suppress(psutil.NoSuchProcess):
            runner = psutil.Process(runner_pid)
            while runner.is_running() and runner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        for process in [*psutil.Process().children(recursive=True), psutil.Process()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    threading.Thread(target=exit_with_runner, daemon=True).start()


def _run_on_cluster(jobs: list[Job], scheduler_address: str) -> Iterator[Record]:
    """Run jobs on Dask workers, which need this library and the datasets.

    Dask reschedules a lost worker's job. joblib's Dask backend is unsuitable, because it would run
    jobs in this process if the cluster had only one core.
    """
    try:
        from dask.distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError('--scheduler requires Dask: pip install "dask[distributed]"') from None
    with Client(scheduler_address) as client:
        for future in as_completed(client.map(run_job, jobs, pure=False)):
            try:
                record = future.result()
            except KilledWorker:  # raised once several workers have died on the same job
                raise InputError(WORKER_KILLED_MESSAGE) from None
            if record["digest"] != hash_dataset(record["table"]):
                raise InputError(
                    f"A worker's copy of the dataset {record['table']!r} differs from the local "
                    "copy. Give every worker the same data files."
                )
            yield record


def _get_git_commit() -> str | None:
    if not (PACKAGE_DIRECTORY.parent / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "-C", str(PACKAGE_DIRECTORY), "rev-parse", "--short", "HEAD"]
    return subprocess.run(command, capture_output=True, encoding="utf-8").stdout.strip() or None
