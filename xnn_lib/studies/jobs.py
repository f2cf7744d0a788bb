"""A job is one run of a study. Make jobs, run one, and read the JSON records of their results."""

import json
import os
import platform
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from xnn_lib.errors import InputError
from xnn_lib.explanations.metrics import compute_metrics
from xnn_lib.publishing.paths import find_book_root
from xnn_lib.studies.splits import N_FOLDS, make_split
from xnn_lib.studies.study_datasets import hash_dataset
from xnn_lib.studies.trainer_registry import import_trainer

Record = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """One model, trained on one split of one dataset.

    Attributes:
        dataset: A name that `load_study_dataset` accepts.
        model_name: The name that the book prints.
        trainer_id: A key of `TRAINER_PATHS`.
        fold: The fold's index, or None for a single 80/10/10 split.
        seed: Seeds both the split and the trainer.
        parameters: The trainer's keyword arguments.
    """

    dataset: str
    model_name: str
    trainer_id: str
    fold: int | None = 0
    seed: int = 0
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return get_record_key(self.to_record())

    def to_record(self) -> Record:
        """Return the record fields that describe the job. The keys are part of the file format."""
        return {
            "table": self.dataset,
            "model": self.model_name,
            "trainer": self.trainer_id,
            "fold": self.fold,
            "seed": self.seed,
            "parameters": self.parameters,
        }


class ModelSpec:
    """A model's printed name, its trainer's identifier, and the trainer's keyword arguments."""

    def __init__(self, name: str, trainer_id: str, /, **parameters: Any) -> None:
        self.name = name
        self.trainer_id = trainer_id
        self.parameters = parameters

    def make_variant(self, name: str = "", /, **overrides: Any) -> "ModelSpec":
        """Return a copy with `overrides` added to the parameters and, if given, another name."""
        return ModelSpec(name or self.name, self.trainer_id, **(self.parameters | overrides))


def make_jobs(
    datasets: Iterable[str],
    specs: Iterable[ModelSpec],
    fold_count: int | None = None,
    seeds: Iterable[int] = (0,),
) -> list[Job]:
    """Make a job for each combination. With no `fold_count`, use the single 80/10/10 split."""
    folds: Iterable[int | None] = [None] if fold_count is None else range(min(fold_count, N_FOLDS))
    return [
        Job(dataset, spec.name, spec.trainer_id, fold, seed, spec.parameters)
        for dataset, seed, spec, fold in product(datasets, seeds, specs, folds)
    ]


def to_json_columns(frame: pd.DataFrame) -> dict[str, list]:
    """Convert `frame` to {column: values} in JSON's types, with floats rounded to 4 decimals."""
    texts = {name: frame[name].to_json(orient="values", double_precision=4) for name in frame}
    return {name: json.loads(text) for name, text in texts.items()}


def get_record_key(record: Record) -> str:
    """Return the string that matches a record to its job."""
    fields = ("table", "model", "fold", "seed", "parameters")
    return json.dumps([record[name] for name in fields], sort_keys=True)


def read_records(path: Path) -> list[Record]:
    """Read a JSON Lines file. A missing file has no records."""
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    return [json.loads(line) for line in text.splitlines()]


def get_shipped_path(study: str) -> Path:
    return find_book_root() / "book" / "results" / f"{study}.jsonl"


def find_records(study: str) -> list[Record]:
    """Read a study's shipped records from `book/results`. Nothing is computed.

    Args:
        study (str): A name that `xnn reproduce` lists.

    Returns:
        list[dict]: One record per run, or an empty list if the study has no records.
    """
    return read_records(get_shipped_path(study))


def run_job(job: Job) -> Record:
    """Train the job's model in this process, score it on the test rows, and return the record."""
    split = make_split(job.dataset, job.fold, job.seed)
    trainer = import_trainer(job.trainer_id)
    wall_start = time.perf_counter()
    cpu_start = time.thread_time()
    try:
        result = trainer(split, job.seed, **job.parameters)
    except ModuleNotFoundError as error:
        raise InputError(
            f"The model {job.model_name!r} requires the package {error.name!r}, which is not "
            'installed. In a clone, run: pip install ".[peers]"'
        ) from None
    wall_seconds = time.perf_counter() - wall_start
    cpu_seconds = time.thread_time() - cpu_start
    scores = compute_metrics(split.y_test, result.predict(split.X_test)) if result.predict else {}
    return job.to_record() | {
        "scores": {metric: round(score, 5) for metric, score in scores.items()},
        "digest": hash_dataset(job.dataset),
        "rows": {"train": len(split.y_train), "val": len(split.y_val), "test": len(split.y_test)},
        "seconds": round(wall_seconds, 3),
        "cpu_seconds": round(cpu_seconds, 3),
        "hardware": _describe_hardware(),
        "details": result.get_details(),
    }


def _describe_hardware() -> dict[str, Any]:
    torch = sys.modules.get("torch")  # never imported here: this may be a booster's process
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "gpu": torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else None,
        "cores": os.cpu_count(),
        "threads": int(os.environ.get("OMP_NUM_THREADS", os.cpu_count() or 1)),
    }
