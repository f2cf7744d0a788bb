"""Neural networks for tables whose explanations can be checked.

The library has three zones. A package imports only from those to its right and in the zones below.

    Book            cli, chapters, studies, publishing
    Your own table  report, files
    Models          xnnrules, tabnet, xnntab, estimator, explanations, rules, datasets, training,
                    tables, atomic_writes, errors

The names here are imported on first use, so a command or a worker loads only what it needs.
"""

from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from xnn_lib.errors import InputError

_MODEL_MODULES = {
    "XNNTabClassifier": "xnn_lib.xnntab.classifier",
    "XNNRulesClassifier": "xnn_lib.xnnrules.estimators",
    "XNNRulesRegressor": "xnn_lib.xnnrules.estimators",
    "TabNetClassifier": "xnn_lib.tabnet.classifiers",
    "InterpreTabNetClassifier": "xnn_lib.tabnet.classifiers",
}
_EXPORT_MODULES = _MODEL_MODULES | {"read_table": "xnn_lib.files.table_reader"}
__all__ = [*_EXPORT_MODULES, "load"]


def load(path: str | PathLike, device: str = "auto") -> Any:
    """Load a model that `save` wrote in this or any earlier release. No code in the file is run.

    Args:
        path (str or PathLike): The model file.
        device (str): The model's `device` parameter: "auto", "cpu", "cuda" or "cuda:N".

    Returns:
        TableModel: The fitted model, of the class that was saved.

    Raises:
        InputError: If the file is missing, damaged, not a model file, or from a later release.
    """
    from xnn_lib.estimator import model_file

    state = model_file.read_state(Path(path))
    if (class_name := state["class"]) not in _MODEL_MODULES:
        raise InputError(f"{path} holds a {class_name}, which this release lacks. Upgrade xnn-lib.")
    try:
        return __getattr__(class_name).from_state(state).set_params(device=device)
    except (KeyError, RuntimeError) as error:  # format 2's checksum omits tensor names and shapes
        raise InputError(
            f"{path} is damaged: a tensor is missing or has the wrong shape ({error})."
        ) from None


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
