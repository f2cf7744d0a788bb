"""Timings of models and of whole commands. Each job runs in a new process.

A fit's time excludes imports, and includes its encoding and all warm-up. Predictions are timed on
rows resampled from the test rows, as the best of three.
"""

import contextlib
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from joblib import parallel_config
from joblib.externals.loky import get_reusable_executor

from xnn_lib.publishing.notebooks import read_cells
from xnn_lib.publishing.paths import get_shipped_book_root
from xnn_lib.studies.splits import Split
from xnn_lib.studies.trainer_registry import FitResult, import_trainer

PREDICTED_ROW_COUNT = 100_000
EXPLAINED_ROW_COUNT = 10_000
MAX_REPEAT_SECONDS = 1.5  # no repeat starts once the earlier ones have taken this long
PRELOADED_MODULES = {  # by trainer identifier: imports that would otherwise be timed with the fit
    "ours.xnnrules": ["numba"],
    "readable_peers.ebm": ["interpret.glassbox"],
    "torch_peers.pytorch_tabnet": ["pytorch_tabnet.tab_model", "torch._dynamo"],
}
COMMAND_ARGUMENTS = {
    "report": ("table.csv", "--target", "y", "--out", "out", "--overwrite"),
    "predict": ("out/model.xnn", "table.csv", "--out", "scored.csv", "--overwrite"),
}


def time_trainer(
    split: Split, seed: int, trainer: str, each: list[dict] | None = None, **params: Any
) -> FitResult:
    """Time the trainer whose identifier is `trainer`.

    With `each`, time only fitting: one fit for each of its dictionaries of further parameters.
    """
    train = import_trainer(trainer)
    for module in PRELOADED_MODULES.get(trainer, []):
        import_module(module)
    # Inside a worker, joblib would otherwise give EBM threads, not processes.
    with parallel_config("loky"), _measure_usage() as usage:
        result = [train(split, seed, **params, **variant) for variant in each or [{}]][-1]
    get_reusable_executor(reuse=True).shutdown()

    details = {"fit": usage["seconds"], "megabytes": usage["megabytes"]}
    if not each:
        details["predict"] = _time_fastest_call(result.predict, split, PREDICTED_ROW_COUNT)
        details["predict_one"] = _time_fastest_call(result.predict, split, 1, max_repeats=20)
        if result.explain:
            details["explain"] = _time_fastest_call(result.explain, split, EXPLAINED_ROW_COUNT)
    if split.dataset == "adult-full" and trainer in ("ours.xnnrules", "boosters.tuned_xgboost"):
        details["predict_million"] = _time_fastest_call(result.predict, split, 1_000_000)
    return FitResult(result.predict, lambda: details)


def _time_fastest_call(function: Any, split: Split, row_count: int, max_repeats: int = 3) -> float:
    rows = split.X_test.sample(row_count, replace=True, random_state=0).reset_index(drop=True)
    durations: list[float] = []
    while len(durations) < max_repeats and sum(durations) < MAX_REPEAT_SECONDS:
        start = time.perf_counter()
        function(rows)
        durations.append(time.perf_counter() - start)
    return round(min(durations), 6)


@contextlib.contextmanager
def _measure_usage() -> Iterator[dict[str, float]]:
    """Yield a dictionary that on exit gets `seconds`, and this process tree's peak `megabytes`."""
    root_process = psutil.Process()
    finished = threading.Event()
    rss_samples: list[int] = []

    def sample_memory() -> None:
        while not rss_samples or not finished.wait(0.1):
            with contextlib.suppress(psutil.Error):
                processes = [root_process, *root_process.children(recursive=True)]
                rss_samples.append(sum(process.memory_info().rss for process in processes))

    sampler = threading.Thread(target=sample_memory, daemon=True)
    sampler.start()
    usage: dict[str, float] = {}
    start = time.perf_counter()
    try:
        yield usage
    finally:
        finished.set()
    usage["seconds"] = round(time.perf_counter() - start, 3)
    sampler.join()
    usage["megabytes"] = max(rss_samples) // 2**20


def time_commands(split: Split, seed: int) -> FitResult:
    """Time `xnn report` and `xnn predict` on the dataset and on enlarged copies, and `xnn book`."""
    X, y = split.train_val
    frame = pd.concat([X, split.X_test]).assign(y=[*y, *split.y_test]).sort_index()
    frames = {"bank marketing": frame}
    frames |= {f"{count:,} × 30": _expand_frame(frame, count) for count in (100_000, 1_000_000)}
    with tempfile.TemporaryDirectory() as directory:
        usage = {"xnn --help": _time_command(directory, "--help")}
        for name, frame in frames.items():
            frame.to_csv(Path(directory, "table.csv"), index=False)
            for command, arguments in COMMAND_ARGUMENTS.items():
                usage[f"xnn {command}, {name}"] = _time_command(directory, command, *arguments)
        book_path = Path(directory, "book")
        for name in ("xnn book, from nothing", "xnn book, nothing changed"):
            usage[name] = _time_command(get_shipped_book_root(), "book", "--out", str(book_path))
        notebook_paths = sorted((book_path / "executed").glob("*.ipynb"))
        chapter_times = {path.stem: _read_cell_times(path) for path in notebook_paths}
    return FitResult(None, lambda: {"commands": usage, "chapters": chapter_times})


def _time_command(working_directory: Path | str, *arguments: str) -> dict[str, float]:
    command = [sys.executable, "-m", "xnn_lib", *arguments]
    with _measure_usage() as usage:
        subprocess.run(command, cwd=working_directory, check=True, capture_output=True)
    return usage


def _expand_frame(frame: pd.DataFrame, row_count: int) -> pd.DataFrame:
    """Resample `row_count` rows, and add Gaussian noise columns to make 30. For timing only."""
    noise = np.random.default_rng(0).normal(size=(row_count, 30 - frame.shape[1])).round(4)
    rows = frame.sample(row_count, replace=True, random_state=0).reset_index(drop=True)
    return rows.join(pd.DataFrame(noise).add_prefix("noise_"))


def _read_cell_times(path: Path) -> dict[str, float]:
    durations = [cell["metadata"]["papermill"]["duration"] or 0 for cell in read_cells(path)]
    return {"seconds": round(sum(durations), 1), "slowest_cell": round(max(durations), 1)}
