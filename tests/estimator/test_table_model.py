"""The behaviour that every classifier inherits from the base estimators."""

import pickle
import random
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from xnn_lib import XNNRulesClassifier
from xnn_lib.errors import InputError
from xnn_lib.training import Trainer

parametrize_labels = pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [-1.0, 2.5],
        ["b", "a", "c"],
        [1, "one"],
        pd.Categorical(["x", "y"], ["y", "z", "x"]),
        pd.to_datetime(["2020", "2021"]),
        pd.array([3, 5], "Int64"),
    ],
    ids=str,
)


def minimize_training(model):
    """Train for one epoch, or without the teacher, in a test to which accuracy is irrelevant."""
    if isinstance(model, XNNRulesClassifier):
        return model.set_params(teacher=False)
    return model.set_params(max_epochs=1)


@cache
def fit_on_customers(make_classifier, make_customers):
    X, y, _ = make_customers()
    return make_classifier().fit(X.set_axis(["duplicate label"] * len(X)), y)


@pytest.fixture
def model(make_classifier, make_customers):
    """A fitted classifier of each kind, which the tests share."""
    return fit_on_customers(make_classifier, make_customers)


@pytest.fixture(scope="module")
def X_test(make_customers):
    return make_customers(400, seed=1)[0]


def test_fit_learns_raw_table(model, make_customers):
    X, y, _ = make_customers(400, seed=1)
    assert roc_auc_score(y == "stayed", model.predict_proba(X)[:, 1]) > 0.78


def test_fit_drops_unusable_columns(model):
    dropped = [column.name for column in model.schema_.columns if column.reason]
    assert dropped == ["customer_id", "note"]


def test_predict_proba_ignores_table_layout(model, X_test):
    dtypes = {"age": str, "plan": "category", "member": int, "joined": str}
    actual = model.predict_proba(X_test.iloc[:, ::-1].astype(dtypes))
    np.testing.assert_allclose(actual, model.predict_proba(X_test), atol=1e-12)


def test_predict_proba_of_single_row_equals_batch(model, X_test):
    expected = model.predict_proba(X_test)
    for i in range(0, 400, 40):
        row = pd.DataFrame([X_test.iloc[i].to_dict()])
        np.testing.assert_allclose(model.predict_proba(row), expected[[i]], atol=1e-12)


def test_pickle_preserves_probabilities(model, X_test):
    actual = pickle.loads(pickle.dumps(model)).predict_proba(X_test)
    np.testing.assert_array_equal(actual, model.predict_proba(X_test))


def test_predict_proba_accepts_unseen_values(model, X_test):
    X = X_test.assign(plan="unseen", age=np.nan, member=None, joined=pd.NaT, income=1e30)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_predict_rejects_missing_column(model, X_test):
    with pytest.raises(InputError, match="'calls'"):
        model.predict(X_test.drop(columns="calls"))


@pytest.mark.parametrize(
    "make_arguments, message",
    [
        (lambda X, y: {"y": y.mask(X["age"] > 70)}, "'status' is missing"),
        (lambda X, y: {"y": y.map(lambda _: "left")}, "'status' has only one class"),
        (lambda X, y: {"X": X.assign(income=np.inf)}, "'income' contains infinity"),
        (lambda X, y: {"X": X[:0], "y": y[:0]}, "empty"),
        (lambda X, y: {"y": y[:10]}, "each of the 200 rows"),
        (lambda X, y: {"y": X["income"].fillna(0)}, "XNNRulesRegressor"),
        (lambda X, y: {"X": X[["note"]]}, "No column can be learned from"),
        (lambda X, y: {"groups": np.arange(10)}, "groups must have shape"),
        (lambda X, y: {"X_val": X}, "y_val"),
    ],
)
def test_failed_fit_keeps_previous_fit(model, make_customers, make_arguments, message):
    X, y, _ = make_customers(200)
    expected = model.decision_function(X)
    with pytest.raises(InputError, match=message):
        model.fit(**{"X": X, "y": y} | make_arguments(X, y))
    np.testing.assert_array_equal(model.decision_function(X), expected)


@pytest.mark.parametrize("scale, offset", [(1e-10, 0), (1, 1e9)])
def test_fit_learns_column_of_extreme_magnitude(make_classifier, scale, offset):
    z = np.random.default_rng(0).normal(size=100)
    X = pd.DataFrame({"x": offset + scale * z})
    assert make_classifier().fit(X, z > 0).score(X, z > 0) > 0.85


def make_labeled_table(labels):
    codes = np.arange(120) % len(labels)
    return pd.DataFrame({"x": codes}), pd.Series(labels).take(codes)


@parametrize_labels
def test_predict_returns_original_labels(labels):
    X, y = make_labeled_table(labels)
    assert pd.Series(XNNRulesClassifier(teacher=False).fit(X, y).predict(X)).tolist() == y.tolist()


@parametrize_labels
def test_fit_accepts_label_type(make_classifier, labels):
    X, y = make_labeled_table(labels)
    predictions = minimize_training(make_classifier()).fit(X, y).predict(X)
    assert set(pd.Series(predictions)) <= set(y)


def test_fit_learns_unsorted_multiclass_labels(make_classifier):
    X, y = make_labeled_table(["b", "a", "c"])
    assert make_classifier().fit(X, y).score(X, y) > 0.9


def test_fit_keeps_class_with_one_row(make_classifier):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.append((X[:-1, 0] > 0).astype(int), 2)
    model = make_classifier().fit(X, y)
    assert model.predict_proba(X).shape == (200, 3)
    assert model.score(X, y) > 0.8


def compute_seeded_scores(model, make_customers):
    X, y, _ = make_customers(300)
    if not isinstance(model, XNNRulesClassifier):  # whose teacher is what draws random numbers
        model.set_params(max_epochs=2)
    return model.fit(X, y).decision_function(X)


def test_random_state_determines_fit(make_classifier, make_customers):
    first, repeated, other = (
        compute_seeded_scores(make_classifier(random_state=seed), make_customers)
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(repeated, first)
    assert not np.array_equal(other, first)


def get_global_random_states():
    _, numpy_keys, numpy_position, *_ = np.random.get_state()
    return torch.get_rng_state().tolist(), numpy_keys.tolist(), numpy_position, random.getstate()


@pytest.mark.parametrize("seed", [1, None])
def test_fit_preserves_global_random_states(make_classifier, make_customers, seed):
    expected = get_global_random_states()
    compute_seeded_scores(make_classifier(random_state=seed), make_customers)
    assert get_global_random_states() == expected


@cache
def fit_with_class_weights(make_classifier):
    """Fit random labels with weights of 4 to 1. The category "excluded" has weight zero."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.choice(["a", "b"], 1000)})
    y = rng.integers(0, 2, 1000)
    weights = np.where(y == 1, 4.0, 1.0)
    X.loc[:49, "x"] = "excluded"
    weights[:50] = 0
    return make_classifier().fit(X, y, weights)


def test_sample_weight_shifts_probabilities(make_classifier):
    model = fit_with_class_weights(make_classifier)
    probabilities = model.predict_proba(pd.DataFrame({"x": ["a", "b"]}))
    assert probabilities[:, 1].mean() == pytest.approx(0.8, abs=0.08)


def test_schema_ignores_zero_weight_rows(make_classifier):
    assert "excluded" not in fit_with_class_weights(make_classifier).schema_.columns[0].levels


@pytest.fixture(scope="module")
def shifted_table():
    """The column "hint" determines the class after row 400, and is noise before it."""
    i = np.arange(1600)
    X = pd.DataFrame({"x": i // 2 % 20, "hint": i % 2, "split": np.where(i < 400, "train", "val")})
    return X, np.where(i < 400, X["x"] >= 10, X["hint"] == 1)


def test_fit_does_not_train_on_validation_rows(make_classifier, shifted_table):
    X, y = shifted_table

    def measure_hint_effect(model):
        baseline, changed = (model.predict_proba(X[400:].assign(hint=hint)) for hint in (0, 1))
        return (changed - baseline)[:, 1].mean()

    model = make_classifier().fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    assert abs(measure_hint_effect(model)) < 0.2
    assert measure_hint_effect(make_classifier().fit(X, y)) > 0.6


def test_schema_ignores_validation_rows(make_classifier, shifted_table):
    X, y = shifted_table
    model = minimize_training(make_classifier()).fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    assert [column.name for column in model.schema_.used] == ["x", "hint"]


def test_groups_prevent_leak_into_validation_rows(make_classifier, monkeypatch):
    """Each group has ten identical rows and a random class, so only memorization can predict it."""
    rng = np.random.default_rng(0)
    groups = np.arange(1500) // 10
    X = rng.normal(size=(150, 12))[groups]
    y = rng.integers(0, 2, 150)[groups]
    run_trainer = Trainer.fit

    class FirstStageFinished(Exception):
        """Carries the first training history, and skips the later stages of the fit."""

    def stop_after_training(*args, **kwargs):
        raise FirstStageFinished(run_trainer(*args, **kwargs))

    def measure_validation_loss(**fit_arguments):
        with pytest.raises(FirstStageFinished) as finished:
            make_classifier().fit(X, y, **fit_arguments)
        return finished.value.args[0]["validation_loss"].min()

    monkeypatch.setattr(Trainer, "fit", stop_after_training)
    assert measure_validation_loss() < 0.59
    assert measure_validation_loss(groups=groups) > 0.64


def test_grid_search_tunes_classifier_in_pipeline(make_classifier, make_customers):
    X, y, _ = make_customers(600)
    pipeline = make_pipeline(FunctionTransformer(), make_classifier())
    grid = {f"{pipeline.steps[1][0]}__categorical": [None, ["calls"]]}
    splitter = StratifiedShuffleSplit(n_splits=1, test_size=0.5, random_state=0)
    search = GridSearchCV(pipeline, grid, cv=splitter, scoring="roc_auc", refit=False)
    assert search.fit(X, y).best_score_ > 0.62
