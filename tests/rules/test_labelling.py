import collections
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble

from xnn_lib.rules.labelling import measure_label_quality, search_labels
from xnn_lib.rules.skope import find_skope_labels, load_skope_class
from xnn_lib.tables.schema import Schema

LABELLERS = {"search": search_labels, "skope": partial(find_skope_labels, seed=0)}


def find_labels(labeller, X, is_active):
    schema = Schema.learn(X)
    return LABELLERS[labeller](schema.used, schema.parse_table(X), is_active)


@pytest.mark.parametrize("labeller", LABELLERS)
def test_labeller_recovers_planted_rules(labeller, make_customers):
    X = make_customers()[0].rename(columns={"age": "my `age` > x"})
    age = X["my `age` > x"]
    masks = [age.between(31, 45), (X["plan"] == "plus") & (age > 60), X["income"].isna(), age > 200]
    rules = find_labels(labeller, X, np.column_stack(masks))
    assert [rule and sorted(map(str, rule.factors)) for rule in rules] == [
        ["30 < my `age` > x <= 45"],
        ["my `age` > x > 60", "plan = plus"],
        ["income is missing"],
        None,
    ]


@pytest.mark.parametrize("labeller", LABELLERS)
def test_labeller_accepts_single_column(labeller):
    X = pd.DataFrame({"x": np.arange(500) % 100})
    assert str(find_labels(labeller, X, X.to_numpy() > 70)[0]) == "x > 70"


def test_skope_receives_bagging_samples_as_masks():
    """skope-rules finds the out-of-bag rows as `~samples`, which is wrong for indices."""
    rng = np.random.default_rng(0)
    model = load_skope_class()(max_depth=1, n_estimators=2, random_state=0)
    model.fit(rng.normal(size=(100, 3)), rng.integers(0, 2, 100))
    assert {(mask.dtype.kind, mask.sum()) for mask in model.estimators_samples_} == {("b", 80)}


def test_skope_patches_leave_other_modules_unmodified():
    load_skope_class()
    assert not hasattr(collections, "Iterable")
    assert not hasattr(sklearn.externals, "six")
    assert isinstance(sklearn.ensemble.BaggingClassifier, type)


def test_label_quality_matches_worked_example():
    truth_values, is_active = np.array([[1, 1, 1, 1, 0], [1, 0, 0, 0, 1]], bool)[..., None]
    actual = measure_label_quality(truth_values, is_active).iloc[0].to_dict()
    assert actual == pytest.approx({"precision": 1 / 4, "recall": 1 / 2, "f1": 1 / 3})
