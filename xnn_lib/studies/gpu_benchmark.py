"""Time one network on the GPU and on the CPU, and TabNet also beside pytorch-tabnet on that GPU.

Each contender warms up with one epoch on `WARM_UP_ROW_COUNT` rows, and with one prediction. Epochs
and predictions are timed in rounds in which the contenders alternate. An epoch includes its
validation, and is the second of its fit, so it excludes the encoding and the graph capture. Every
timed interval ends with a transfer to the host, so no kernel is still running.
"""

import platform
import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import torch

from xnn_lib.explanations.metrics import compute_metrics
from xnn_lib.studies.neural_baselines import train_pytorch_tabnet
from xnn_lib.studies.splits import Split
from xnn_lib.studies.trainer_registry import FitResult
from xnn_lib.tabnet.classifiers import InterpreTabNetClassifier, TabNetClassifier
from xnn_lib.training import Schedule, Trainer
from xnn_lib.training.devices import select_device
from xnn_lib.xnntab.classifier import XNNTabClassifier

NETWORK_FACTORIES: dict[str, Callable[..., Any]] = {
    "TabNet": TabNetClassifier,  # its defaults are pytorch-tabnet's
    "InterpreTabNet": InterpreTabNetClassifier,
    "Strict masks": partial(InterpreTabNetClassifier, strict=True),
    "XNNTab": XNNTabClassifier,
}
PYTORCH_TABNET = "pytorch-tabnet"
WARM_UP_ROW_COUNT = 4096
EpochCallback = Callable[[int, int], None]  # (batch size, batch count)


class _FitInterrupted(Exception):
    """Raised by an epoch callback to end a fit."""


@dataclass(frozen=True)
class _LibraryNetwork:
    """One of the library's networks, with default parameters, on `device`."""

    name: str
    device: str
    seed: int

    def fit(self, split: Split, **parameters: Any) -> Any:
        model = NETWORK_FACTORIES[self.name](random_state=self.seed, device=self.device)
        return split.fit_network(model.set_params(**parameters))

    def fit_with_callback(self, split: Split, on_epoch: EpochCallback) -> None:
        Trainer.epoch_callbacks.append(lambda loop: on_epoch(loop.batch_size, loop.n_batches))
        try:
            self.fit(split)
        finally:
            Trainer.epoch_callbacks.pop()


@dataclass(frozen=True)
class _PytorchTabNet:
    """pytorch-tabnet, with default parameters and our TabNet's `batch_size`."""

    batch_size: int
    seed: int

    def fit(self, split: Split, max_epochs: int | None = None, **options: Any) -> Any:
        result = train_pytorch_tabnet(split, self.seed, max_epochs, self.batch_size, **options)
        return SimpleNamespace(predict_proba=result.predict)

    def fit_with_callback(self, split: Split, on_epoch: EpochCallback) -> None:
        from pytorch_tabnet.callbacks import Callback

        callback = Callback()
        batch_count = len(split.y_train) // self.batch_size
        callback.on_epoch_end = lambda *_, **__: on_epoch(self.batch_size, batch_count)
        self.fit(split, callbacks=[callback])


def _time_second_epoch(contender: _LibraryNetwork | _PytorchTabNet, split: Split) -> dict:
    end_times = []
    timing: dict[str, float] = {}

    def record_epoch(batch_size: int, batch_count: int) -> None:
        end_times.append(time.perf_counter())
        if len(end_times) == 2:
            seconds = round(end_times[1] - end_times[0], 6)
            timing.update(seconds=seconds, batch_size=batch_size, batch_count=batch_count)
            raise _FitInterrupted

    with suppress(_FitInterrupted):
        contender.fit_with_callback(split, record_epoch)
    return timing


def time_network(
    split: Split, seed: int, network: str, rounds: int, baseline_fits: bool, predicted_rows: int
) -> FitResult:
    """Return the default fit on the GPU, with every contender's times in `details`.

    The contenders are "gpu", "cpu" and, for TabNet, "pytorch-tabnet". Without `baseline_fits`, only
    "gpu" does a default fit, and pytorch-tabnet predicts with its warm-up model. In quick mode
    there may be no GPU, and then all contenders use the CPU.
    """
    device = select_device("auto")
    contenders: dict[str, _LibraryNetwork | _PytorchTabNet] = {
        "gpu": _LibraryNetwork(network, str(device), seed),
        "cpu": _LibraryNetwork(network, "cpu", seed),
    }
    if network == "TabNet":
        defaults = TabNetClassifier()
        schedule = Schedule(defaults.learning_rate, defaults.batch_size, max_epochs=1, patience=1)
        batch_size, _ = schedule.compute_batch_layout(len(split.y_train))
        contenders[PYTORCH_TABNET] = _PytorchTabNet(batch_size, seed)

    times: dict[str, dict[str, Any]] = {name: {"epochs": [], "predict": []} for name in contenders}
    models = {}
    X, y = split.X_train[:WARM_UP_ROW_COUNT], split.y_train[:WARM_UP_ROW_COUNT]  # already shuffled
    small_split = replace(split, X_train=X, y_train=y, X_val=X, y_val=y)
    for name, contender in contenders.items():
        models[name], times[name]["warm_up"] = _time_call(contender.fit, small_split, max_epochs=1)

    for _ in range(rounds):
        for name, contender in contenders.items():
            times[name]["epochs"].append(_time_second_epoch(contender, split))

    for name in contenders if baseline_fits else ["gpu"]:
        models[name], times[name]["fit"] = _time_call(contenders[name].fit, split)
        scores = compute_metrics(split.y_test, models[name].predict_proba(split.X_test))
        times[name]["scores"] = {metric: round(score, 5) for metric, score in scores.items()}

    models["cpu"] = copy(models["gpu"]).set_params(device="cpu")  # the same weights on both
    X = split.X_test.sample(predicted_rows, replace=True, random_state=0).reset_index(drop=True)
    for model in models.values():
        model.predict_proba(X)
    for _ in range(rounds):
        for name, model in models.items():
            times[name]["predict"].append(_time_call(model.predict_proba, X)[1])

    versions = {"python": platform.python_version(), "cuda": torch.version.cuda}
    versions |= {name: version(name) for name in ("torch", "numpy", "pandas", PYTORCH_TABNET)}
    details = {"device": device.type, "versions": versions, "times": times}
    return FitResult(models["gpu"].predict_proba, lambda: details)


def _time_call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """Return the function's result, and its wall time in seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, round(time.perf_counter() - start, 6)
