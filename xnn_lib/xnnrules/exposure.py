"""Validate the `exposure` argument, and name the column that holds it."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from xnn_lib.errors import InputError
from xnn_lib.estimator.input_warnings import warn_about_permuted_index
from xnn_lib.tables.schema import convert_to_frame


def read_exposure(exposure: Any, X: Any) -> np.ndarray | None:
    """Return a positive number for each row of `X`, or None if `exposure` is None."""
    if exposure is None:
        return None
    try:
        exposures = np.asarray(exposure, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "exposure must be a number for each row, such as X['years']; got a non-numeric "
            f"{type(exposure).__name__}."
        ) from None
    row_count = len(convert_to_frame(X))
    if exposures.shape != (row_count,):
        raise InputError(f"exposure must have shape ({row_count},); got {exposures.shape}.")
    is_valid = np.isfinite(exposures) & (exposures > 0)
    if not is_valid.all():
        raise InputError(f"exposure must be positive in every row; got {exposures[~is_valid][0]}.")
    warn_about_permuted_index(X, exposure=exposure)
    return exposures


def read_required_exposure(model: BaseEstimator, exposure: Any, X: Any) -> np.ndarray | None:
    """Read the exposure of labeled rows, which a model that was fitted with one requires."""
    if exposure is not None and is_classifier(model):
        raise InputError("exposure must be None for a classifier; use XNNRulesRegressor.")
    exposure_name = getattr(model, "exposure_name_", None)  # the model may be unfitted
    if exposure is None and exposure_name:
        raise InputError(
            f"exposure is required, because the model was fitted with one ({exposure_name!r}); got "
            "None. Pass exposure= with a value for each row. In cross-validation, enable "
            "metadata routing and call set_score_request(exposure=True)."
        )
    return read_exposure(exposure, X)


def reject_unexpected_exposure(exposure: Any, exposure_name: str | None) -> None:
    """Raise if `exposure` is passed to a model whose `exposure_name_` is None."""
    if exposure is not None and exposure_name is None:
        raise InputError("exposure must be None, because the model was fitted without exposure.")


def get_exposure_name(exposure: Any, previous_name: str | None = None) -> str | None:
    """Return the name of the column from which `xnn predict` reads the exposure."""
    if exposure is None:
        return None
    return str(getattr(exposure, "name", None) or previous_name or "exposure")
