"""A synthetic dataset of deliveries, whose ground-truth concepts are known."""

import numpy as np
import pandas as pd

VALUE_RANGES = {
    "distance_km": (1, 100),
    "weight_kg": (1, 50),
    "rain_mm": (0, 30),
    "wind_kmh": (0, 90),
    "temperature_c": (-5, 35),
    "driver_months": (0, 100),
    "van_years": (0, 15),
    "stops": (1, 40),
}
CONCEPTS = {
    "long trip": "distance_km > 90",
    "heavy load": "weight_kg > 45",
    "storm": "rain_mm > 20 and wind_kmh > 60",
    "frost": "temperature_c < -1",
    "new driver": "driver_months < 10",
    "tired van": "van_years > 10 and stops > 28",
}


def make_deliveries(n_rows: int = 8000, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Generate deliveries with eight independent columns, and the cause of each delay.

    A delivery is late if any of the `CONCEPTS` holds. Its cause is one of those, chosen at random.

    Args:
        n_rows (int): The number of deliveries.
        seed (int): The random seed.

    Returns:
        tuple[DataFrame, Series]: Integer inputs of shape (n_rows, 8), and for each row the name of
        a concept or "on time".

    >>> from xnn_lib.datasets.deliveries import make_deliveries, true_concepts
    >>> X, cause = make_deliveries(1000)
    >>> bool(((cause == "on time") == ~true_concepts(X).any(axis=1)).all())
    True
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame()
    for name, (low, high) in VALUE_RANGES.items():
        X[name] = rng.integers(low, high, n_rows, endpoint=True)
    is_active = true_concepts(X)
    cause = (is_active * rng.random(is_active.shape)).idxmax(axis=1)
    return X, cause.where(is_active.any(axis=1), "on time").rename("cause")


def true_concepts(X: pd.DataFrame) -> pd.DataFrame:
    """Evaluate the ground-truth concepts.

    Args:
        X (DataFrame): Inputs from `make_deliveries`.

    Returns:
        DataFrame: Booleans of shape (rows, concepts), with a column for each of the `CONCEPTS`.
    """
    return pd.DataFrame({name: X.eval(rule) for name, rule in CONCEPTS.items()})


def find_deciding_columns(X: pd.DataFrame) -> np.ndarray:
    """Return a (rows, columns) boolean mask of the columns that each row's active concepts use."""
    uses_column = [[name in rule.split() for name in X] for rule in CONCEPTS.values()]
    return true_concepts(X).to_numpy() @ np.array(uses_column)
