"""Convert scores to class probabilities and class indices.

Scores are (rows, 1) log-odds for two classes, and (rows, classes) logits for more.
"""

import numpy as np
from scipy.special import expit, softmax


def predict_class_indices(scores: np.ndarray) -> np.ndarray:
    """Return the index of each row's most probable class."""
    return (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)


def compute_probabilities(scores: np.ndarray) -> np.ndarray:
    """Return the (rows, classes) probabilities."""
    return expit(scores * [-1.0, 1.0]) if scores.shape[1] == 1 else softmax(scores, axis=1)
