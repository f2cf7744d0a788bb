"""Measure how well each unit of a network matches a single known concept."""

import numpy as np
import pandas as pd


def concept_scores(activations: np.ndarray, concepts: pd.DataFrame) -> pd.DataFrame:
    """Compute the F1 score of each thresholded unit as a detector of each concept.

    Each pair uses its best threshold among 25 quantiles of the unit's activation, from 0.5 to 0.98.
    A score of 1 means that the unit exceeds it on exactly the concept's rows. A unit that responds
    equally to two equally common concepts scores about 2/3 on each.

    Args:
        activations (numpy.ndarray): Activations of shape (rows, units).
        concepts (pandas.DataFrame): Whether each concept is present, of shape (rows, concepts).

    Returns:
        pandas.DataFrame: F1 scores of shape (units, concepts).
    """
    is_present = concepts.to_numpy(float)
    f1_scores = []
    for thresholds in np.quantile(activations, np.linspace(0.5, 0.98, 25), axis=0):
        is_active = activations > thresholds
        count_sums = is_active.sum(axis=0)[:, None] + is_present.sum(axis=0)
        f1_scores.append(2 * (is_active.T @ is_present) / count_sums)
    return pd.DataFrame(np.max(f1_scores, axis=0), columns=concepts.columns)


def random_directions(hidden: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Project a hidden layer onto random directions, as an untrained dictionary would.

    This is a baseline for `concept_scores`, whose maximum grows with the number of units alone.

    Args:
        hidden (numpy.ndarray): Activations of shape (rows, units).
        count (int): The number of directions.
        seed (int): The random seed.

    Returns:
        numpy.ndarray: Projections of shape (rows, count).
    """
    return hidden @ np.random.default_rng(seed).normal(size=(hidden.shape[1], count))
