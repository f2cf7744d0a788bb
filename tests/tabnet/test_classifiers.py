import numpy as np
import pytest
import torch

from xnn_lib import InterpreTabNetClassifier, TabNetClassifier
from xnn_lib.estimator import model_file
from xnn_lib.explanations.masks import compute_peak, overlap
from xnn_lib.tabnet.losses import compute_ramp_fraction


@pytest.fixture(scope="module")
def customers(make_customers):
    return make_customers()[:2]


@pytest.fixture(scope="module")
def tabnet(customers):
    return TabNetClassifier().fit(*customers)


@pytest.fixture(scope="module")
def interpretabnet(customers):
    return InterpreTabNetClassifier().fit(*customers)


@pytest.fixture(params=["tabnet", "interpretabnet"])
def model(request):
    return request.getfixturevalue(request.param)


def test_masks_cover_every_training_column(model, customers):
    X, _ = customers
    assert model.masks(X).shape == (len(X), model.n_steps or 4, 8)


def test_masks_are_distributions_over_columns(model, customers):
    masks = model.masks(customers[0])
    assert masks.min() >= 0
    np.testing.assert_allclose(masks.sum(axis=2), 1)


def test_masks_are_zero_for_dropped_columns(model, customers):
    assert not model.masks(customers[0])[:, :, [0, 7]].any()  # the identifier and the free text


def test_masks_are_independent_of_batch(model, customers):
    X, _ = customers
    np.testing.assert_allclose(model.masks(X[5:6]), model.masks(X)[5:6], atol=1e-12)


def test_feature_importances_are_distribution_over_used_columns(model):
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[0] == 0


def test_saved_soft_mask_model_names_network_kind(model, tmp_path):
    model.save(tmp_path / "model.xnn")
    assert model_file.read_state(tmp_path / "model.xnn")["network_kind"] == "tabnet"


def test_default_interpretabnet_masks_overlap_less_than_tabnet(interpretabnet, tabnet, customers):
    X, _ = customers
    assert overlap(interpretabnet.masks(X)) < overlap(tabnet.masks(X))


def test_higher_r_m_separates_masks(adult):
    X, y, X_test, _ = adult
    # With these parameters, only r_M sharpens the masks.
    model = InterpreTabNetClassifier(temperature=0.5, noise=0.1, max_divergence=4.5, max_epochs=15)
    unregularized = model.set_params(r_m=0).fit(X[:2000], y[:2000]).masks(X_test)
    regularized = model.set_params(r_m=100).fit(X[:2000], y[:2000]).masks(X_test)
    assert overlap(regularized) < overlap(unregularized) / 2
    assert compute_peak(regularized) > compute_peak(unregularized) + 0.2


def test_early_stopping_waits_for_end_of_r_m_ramp(make_customers):
    X, y, _ = make_customers(300)
    model = InterpreTabNetClassifier(max_epochs=100, batch_size=37, patience=1, n_steps=2)
    # With the labels of other rows, the validation loss is lowest early, before the masks separate.
    model.fit(X, y, X_val=X[:100], y_val=y[100:200])
    assert compute_ramp_fraction(100 * 8) == 0.6
    assert len(model.history_) > 60


def test_fit_restores_matmul_precision(make_customers):
    InterpreTabNetClassifier(max_epochs=1).fit(*make_customers(100)[:2])
    assert torch.get_float32_matmul_precision() == "highest"


@pytest.fixture(scope="module")
def search_data(make_customers):
    X, y, _ = make_customers(600)
    X_val, y_val, _ = make_customers(300, seed=1)
    return {"X": X, "y": y, "X_val": X_val, "y_val": y_val}


@pytest.fixture(scope="module")
def searched_model(search_data):
    return InterpreTabNetClassifier(r_m="search", max_epochs=2).fit(**search_data)


def test_r_m_search_records_validation_accuracy(searched_model, search_data):
    expected = searched_model.score(search_data["X_val"], search_data["y_val"])
    assert searched_model.search_.query("chosen")["accuracy"].item() == pytest.approx(expected)


def test_r_m_search_keeps_chosen_model(searched_model, search_data):
    refitted = InterpreTabNetClassifier(r_m=searched_model.r_m_, max_epochs=2).fit(**search_data)
    X = search_data["X"]
    np.testing.assert_array_equal(searched_model.masks(X), refitted.masks(X))
