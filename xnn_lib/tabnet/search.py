"""Algorithm 1 of the InterpreTabNet paper: the search for r_M."""

from collections.abc import Callable, Sequence

import pandas as pd

R_M_GRID = (0.0, 10.0, 100.0, 1000.0)  # Departure: the paper's continues to ten million.
TARGET_PASSING_COUNT = 3  # ε: the search ends once this many models pass
ACCURACY_TOLERANCE = 0.01  # an accuracy within this of the best counts as equal to it


def search_r_m(evaluate: Callable[[Sequence[float]], list[dict]]) -> pd.DataFrame:
    """Search for the weight r_M of the KL regularizer.

    Try 0, 10, 100 and 1000 until three models pass. If only one does, try linear steps around it.
    Choose the most accurate model that passes, and break ties by the largest r_M.

    Departure: the paper does not say what to do if none passes. We then choose the largest r_M
    whose accuracy is within 0.01 of the best.

    Args:
        evaluate (callable): Given a list of r_M values, trains a model with each, and returns a
            dictionary for each with its validation "accuracy" (float) and whether it "passes"
            (bool).

    Returns:
        pandas.DataFrame: A row for each trial, in order. The columns are `r_m`, the keys that
        `evaluate` returned, and `chosen`, which is true in one row.
    """
    trials: list[dict] = []

    def run_trials(candidates: Sequence[float]) -> list[dict]:
        """Try `candidates` until enough pass, and return all the passing trials so far."""
        for r_m in candidates:
            if sum(bool(trial["passes"]) for trial in trials) < TARGET_PASSING_COUNT:
                trials.append({"r_m": r_m, **evaluate([r_m])[0]})
        return [trial for trial in trials if trial["passes"]]

    passing_trials = run_trials(R_M_GRID)
    if len(passing_trials) == 1:
        passing_trials = run_trials(_list_neighbors(passing_trials[0]["r_m"]))
    results = pd.DataFrame(trials)
    if passing_trials:
        best_r_m = max(passing_trials, key=lambda trial: (trial["accuracy"], trial["r_m"]))["r_m"]
    else:
        is_accurate = results["accuracy"] >= results["accuracy"].max() - ACCURACY_TOLERANCE
        best_r_m = results.loc[is_accurate, "r_m"].max()
    return results.assign(chosen=results["r_m"] == best_r_m)


def _list_neighbors(r_m: float) -> list[float]:
    """Return four values near `r_m`, nearest first. Those of 0 lie below the next grid value."""
    if r_m == 0:
        return [R_M_GRID[1] * i / 5 for i in range(1, 5)]
    return [r_m * factor for factor in (0.75, 1.25, 0.5, 1.5)]
