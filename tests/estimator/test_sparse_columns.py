"""A DataFrame with sparse columns gives the same model as its dense equivalent."""

import numpy as np
import pandas as pd
import pytest

from xnn_lib import TabNetClassifier, XNNRulesClassifier


@pytest.mark.parametrize(
    "model",
    [XNNRulesClassifier(teacher=False), TabNetClassifier(max_epochs=1)],
    ids=lambda model: type(model).__name__,
)
def test_sparse_columns_equal_dense_columns(model):
    rng = np.random.default_rng(0)
    dense = pd.DataFrame(
        {
            "count": rng.poisson(0.5, 300),
            "single": rng.choice([0, 0.3, 0.7], 300).astype(np.float32),
            "amount": rng.choice([np.nan, 1.5, 2.5], 300),
            "flag": rng.random(300) < 0.3,
            "text": pd.Series(rng.choice(["a", "b"], 300), dtype=object),
        }
    )
    y = (dense["count"] > 0) | (dense["single"] > 0.5) | dense["amount"].isna()
    sparse = pd.DataFrame({name: pd.arrays.SparseArray(dense[name]) for name in dense})
    expected = model.fit(dense, y).predict_proba(dense)
    probabilities = model.fit(sparse, y.astype("Sparse[bool]")).predict_proba(sparse)
    np.testing.assert_allclose(probabilities, expected)
