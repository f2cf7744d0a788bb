import numpy as np
import pandas as pd
import pytest

from xnn_lib.errors import InputError
from xnn_lib.tables.target_validation import infer_classes


@pytest.mark.parametrize("y", [np.arange(3000) % 60 * 250 + 500, [f"${i}" for i in range(3000)]])
def test_infer_classes_rejects_prices(y):
    with pytest.raises(InputError, match="XNNRulesRegressor"):
        infer_classes(pd.Series(y))


@pytest.mark.parametrize("y", [np.arange(3000) % 60, pd.Categorical(np.arange(3000) % 60 * 250)])
def test_infer_classes_accepts_many_classes(y):
    assert len(infer_classes(pd.Series(y))) == 60
