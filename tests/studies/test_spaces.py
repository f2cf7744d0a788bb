import numpy as np
import pytest

from xnn_lib.studies import spaces
from xnn_lib.studies.splits import make_split
from xnn_lib.studies.trainer_registry import FitResult

ROW_COUNT = 800
TRIAL_COUNT = 5


class FitRecorder:
    """A fit function of which only the second call gives correct predictions."""

    def __init__(self):
        self.splits = []
        self.candidates = []
        self.interrupted_call = None

    def __call__(self, split, seed, budget_fraction, **candidate):
        self.splits.append(split)
        self.candidates.append(candidate)
        if len(self.candidates) == self.interrupted_call:
            raise KeyboardInterrupt
        predictions = split.y_val if len(self.candidates) == 2 else 1 - split.y_val
        return FitResult(lambda X: np.eye(2)[predictions])


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.setattr(spaces, "get_build_directory", lambda: tmp_path)
    return FitRecorder()


def make_seed_split(seed):
    return make_split(f"adult:{ROW_COUNT}", None, seed)


def get_chosen_candidate(fit, seed):
    result = spaces.tune_hyperparameters(make_seed_split(seed), seed, "MLP", TRIAL_COUNT, fit)
    return result.get_details()["chosen"]


def test_tune_hyperparameters_resumes_after_interruption(fit):
    fit.interrupted_call = 4
    with pytest.raises(KeyboardInterrupt):
        get_chosen_candidate(fit, seed=0)
    assert get_chosen_candidate(fit, seed=0) == fit.candidates[1]
    assert len(fit.candidates) == TRIAL_COUNT + 2  # the interrupted trial, and the final fit


def test_tune_hyperparameters_shares_search_between_three_seeds(fit):
    assert [get_chosen_candidate(fit, seed) for seed in range(3)] == [fit.candidates[1]] * 3
    assert len(fit.candidates) == TRIAL_COUNT + 3  # a final fit for each seed


def test_tune_hyperparameters_searches_on_all_rows_except_test_rows(fit):
    get_chosen_candidate(fit, seed=0)
    searched_rows = set()
    for split in fit.splits[:TRIAL_COUNT]:
        searched_rows.update(split.X_train.index, split.X_val.index, split.X_test.index)
    test_rows = [row for seed in range(3) for row in make_seed_split(seed).X_test.index]
    assert len(set(test_rows)) == len(test_rows) == ROW_COUNT - len(searched_rows)
    assert searched_rows.isdisjoint(test_rows)
