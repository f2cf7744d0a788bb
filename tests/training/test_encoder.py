import numpy as np
import pandas as pd
import pytest

from xnn_lib.tables.change_points import find_change_points
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.schema import Schema
from xnn_lib.training.encoder import ColumnEncoding, Encoder


def encode_dataset(X, y, scaling):
    schema = Schema.learn(X)
    rows = LabeledRows(schema.parse_table(X), np.asarray(y, int), np.ones(len(X)), 2)
    encoder = Encoder.from_rows(schema.used, rows, scaling)
    return encoder, encoder(encoder.compute_positions(rows.values)).numpy()


def test_encoder_matches_hand_calculation():
    age = ColumnEncoding(knots=[20, 30, 50], imputed_value=30, has_missing=True)
    job = ColumnEncoding(codes=[-1, 0, 1])
    encoder = Encoder({"age": age.to_state(), "job": job.to_state()})
    values = {"age": np.array([25, 45, 99, np.nan]), "job": np.array([0, 1, 2, np.nan])}
    assert encoder(encoder.compute_positions(values)).tolist() == [
        [0.5, 0, 0, 0, 1, 0],
        [1, 0.75, 0, 0, 0, 1],
        [1, 1, 0, 0, 0, 0],  # past the last knot, and a category unseen in training
        [1, 0, 1, 1, 0, 0],  # missing values
    ]


def test_standard_scaling_is_accurate_at_any_magnitude():
    z = np.random.default_rng(0).normal(size=500)
    X = pd.DataFrame({"tiny": 1e-10 * z, "offset": 1e9 + z})
    _, inputs = encode_dataset(X, z > 0, "standard")
    for actual in inputs.T:
        np.testing.assert_allclose(actual, (z - z.mean()) / z.std(), atol=1e-3)


def test_change_points_bracket_spike():
    x = np.random.default_rng(0).integers(0, 100, 5000).astype(float)
    assert find_change_points(x, (x == 37)[:, None] * 1.0, 8).tolist() == [[36, 37], [37, 38]]


def test_change_points_ignore_noise():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 100, 5000).astype(float)
    assert len(find_change_points(x, rng.random((5000, 1)), 8)) == 0


@pytest.fixture(scope="module")
def mixed_encoding():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"normal": rng.normal(50, 9, 2000), "skewed": rng.lognormal(size=2000)})
    return X["normal"], *encode_dataset(X, X["normal"] > 50, "mixed")


def test_mixed_scaling_standardizes_normal_column(mixed_encoding):
    values, encoder, inputs = mixed_encoding
    assert len(encoder.encodings["normal"].knots) == 2
    np.testing.assert_allclose(inputs[:, 0], (values - values.mean()) / values.std(), atol=0.01)


def test_mixed_scaling_gives_unit_ramps_to_skewed_column(mixed_encoding):
    _, encoder, inputs = mixed_encoding
    assert len(encoder.encodings["skewed"].knots) > 8
    assert np.ptp(inputs[:, 1:], axis=0) == pytest.approx(1, abs=1e-5)
