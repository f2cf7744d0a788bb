"""The docstring entries that estimators share, so that `help()` lists them on each."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

EstimatorClass = TypeVar("EstimatorClass", bound=type)

COMMON_ARGS = """
categorical (list or None): Numeric columns to treat as categories, as names, indices or a mask.
keep (list or None): Columns to use even though they look like identifiers.
random_state (int, RandomState or None): The seed.
device (str): "cpu", "cuda", "cuda:N", or "auto" for a GPU if one works.
verbose (bool): Whether to show progress bars.
"""
COMMON_ATTRIBUTES = """
network_ (torch.nn.Module): The trained network, on the CPU and in float64.
classes_ (numpy.ndarray): The class labels, of shape (classes,).
schema_ (Schema): How each column is parsed; see `schema_.to_frame()`.
n_features_in_ (int): The number of columns in the training data, including dropped ones.
feature_names_in_ (numpy.ndarray): Their names, if the model was fitted on a DataFrame.
target_name_ (str): The name of the target.
seed_ (int): The seed that was drawn from `random_state`.
"""


def compose_docstring(
    base: type | None = None, **entries: str
) -> Callable[[EstimatorClass], EstimatorClass]:
    """Return a class decorator that replaces each `{name}` in the docstring with `entries[name]`.

    `{common_args}` and `{common_attributes}` are always available. `{base_args}` and
    `{base_attributes}` are those sections of the docstring of `base`. A placeholder must be alone
    on its line, inside a section such as `Args:`.
    """
    entries |= {"common_args": COMMON_ARGS, "common_attributes": COMMON_ATTRIBUTES}
    base_docstring = inspect.cleandoc(base.__doc__ or "") if base else ""
    for heading, section in re.findall(r"^(\w+):((?:\n .*)+)", base_docstring, re.MULTILINE):
        entries[f"base_{heading.lower()}"] = textwrap.dedent(section)

    def replace_placeholders(estimator_class: EstimatorClass) -> EstimatorClass:
        docstring = inspect.cleandoc(estimator_class.__doc__ or "")  # None under `python -OO`
        for name, text in entries.items():
            docstring = docstring.replace(f"{{{name}}}", textwrap.indent(text, "    ").strip())
        estimator_class.__doc__ = docstring
        return estimator_class

    return replace_placeholders
