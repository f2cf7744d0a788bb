import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from xnn_lib import InterpreTabNetClassifier
from xnn_lib.datasets.synthetic import find_relevant_columns, make_synthetic
from xnn_lib.errors import InputError
from xnn_lib.estimator import model_file
from xnn_lib.explanations.masks import compute_discovery_rates, compute_unshown_change_rate
from xnn_lib.tabnet.strict import StrictArchitecture, StrictNetwork, strict_loss
from xnn_lib.training.encoder import ColumnEncoding, Encoder


@pytest.fixture(scope="module", params=range(4))
def case(request, make_customers):
    """A strict model, its training rows, and other rows to take replacement values from."""
    seed = request.param
    X, y, _ = make_customers(800, seed)
    model = InterpreTabNetClassifier(
        strict=True, n_steps=2 + seed % 2, random_state=seed, max_epochs=1 + 3 * seed
    )
    return model.fit(X, y), X, make_customers(800, seed + 10)[0]


def test_strict_masks_read_each_column_at_most_once(case):
    model, X, _ = case
    masks = model.masks(X)
    assert set(np.unique(masks)) == {0, 1}
    assert masks.sum(axis=1).max() == 1


def test_strict_masks_stay_zero_after_stop(case):
    model, X, _ = case
    assert (np.diff(model.masks(X).sum(axis=2)) <= 0).all()


def test_strict_masks_start_with_same_column_in_every_row(case):
    model, X, _ = case
    masks = model.masks(X)
    assert (masks[:, 0] == masks[0, 0]).all()


def test_strict_model_is_independent_of_unread_values(case):
    model, X, donors = case
    masks = model.masks(X)
    expected = model.predict_proba(X)
    for replacement in (donors, None, donors.assign(age=-1e12, income=1e300, plan="unseen")):
        perturbed = X.astype(object).where(masks.any(axis=1), replacement)
        np.testing.assert_array_equal(model.predict_proba(perturbed), expected)
        np.testing.assert_array_equal(model.masks(perturbed), masks)
    assert compute_unshown_change_rate(model, X) == 0


def test_strict_model_depends_on_read_values(case):
    model, X, donors = case
    perturbed = X.astype(object).mask(model.masks(X).any(axis=1), donors)
    assert not np.array_equal(model.predict_proba(perturbed), model.predict_proba(X))


def test_strict_model_finds_columns_that_matter_only_in_combination():
    model = InterpreTabNetClassifier(strict=True).fit(*make_synthetic("syn1", 5000))
    X, y = make_synthetic("syn1", 2000, seed=1)
    true_positive_rate, false_discovery_rate = compute_discovery_rates(
        model.masks(X), find_relevant_columns("syn1", X)
    )
    assert true_positive_rate > 0.9
    assert false_discovery_rate < 0.2
    assert roc_auc_score(y, model.decision_function(X)) > 0.66


@pytest.mark.parametrize("scale", [1e3, 1e6])
def test_strict_loss_stays_finite_with_outliers(scale):
    """A rare binary column, once standardized, has such outliers."""
    torch.manual_seed(0)
    encoder = Encoder({f"x{j}": ColumnEncoding(knots=[0, 1]).to_state() for j in range(4)})
    encoder.scale *= scale
    network = StrictNetwork(encoder, StrictArchitecture(n_classes=2, n_steps=3, read_cost=0.0))
    y = torch.arange(64) % 2
    loss = strict_loss(network, 64, torch.tensor(0.0), torch.rand(64, 4), y, torch.ones(64))
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    assert loss.isfinite()
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.fixture(scope="module")
def customers(make_customers):
    return make_customers()[:2]


@pytest.fixture(scope="module")
def models_by_cost(customers):
    return {
        cost: InterpreTabNetClassifier(strict=True, n_steps=5, read_cost=cost).fit(*customers)
        for cost in (0, 0.04, 10)
    }


def test_higher_read_cost_gives_fewer_reads(models_by_cost, customers):
    X, _ = customers
    mean_reads = {cost: model.masks(X).sum() / len(X) for cost, model in models_by_cost.items()}
    assert mean_reads[0] == 5
    assert 1 < mean_reads[0.04] < 4.5
    assert mean_reads[10] == 0


def test_strict_model_without_reads_predicts_class_prior(models_by_cost, customers):
    X, y = customers
    probabilities = models_by_cost[10].predict_proba(X)
    np.testing.assert_allclose(probabilities[:, 0], (y == "left").mean(), atol=0.05)


@pytest.fixture(scope="module")
def model(models_by_cost):
    return models_by_cost[0.04]


def test_saved_strict_model_names_network_kind(model, tmp_path):
    model.save(tmp_path / "model.xnn")
    assert model_file.read_state(tmp_path / "model.xnn")["network_kind"] == "strict"


def test_path_lists_read_columns_in_order(model, customers):
    X, _ = customers
    masks = model.masks(X)[3]
    expected = X.columns[masks.argmax(axis=1)[masks.any(axis=1)]].tolist()
    assert [name for name, _ in model.path(X, 3).acquired_values] == expected


def test_path_shows_read_values(model, customers):
    X, _ = customers
    path = model.path(X, 3)
    assert dict(path.acquired_values)["age"] == str(X["age"][3])
    assert f"age: {X['age'][3]}" in str(path)


def test_path_ends_at_predicted_probabilities(model, customers):
    X, _ = customers
    np.testing.assert_allclose(model.path(X, 3).beliefs.iloc[-1], model.predict_proba(X)[3])


def test_path_plot_has_point_for_each_observation(model, customers):
    path = model.path(customers[0], 3)
    assert len(path.plot().lines[0].get_xdata()) == len(path.acquired_values) + 1


def test_path_rejects_position_out_of_range(model, customers):
    with pytest.raises(IndexError, match="position .* got 99999"):
        model.path(customers[0], 99_999)


def test_path_rejects_soft_mask_model(make_customers):
    X, y, _ = make_customers(100)
    with pytest.raises(InputError, match="strict=True"):
        InterpreTabNetClassifier(max_epochs=1).fit(X, y).path(X)


def test_strict_fit_rejects_r_m_search(customers):
    with pytest.raises(InputError, match="'r_m'"):
        InterpreTabNetClassifier(strict=True, r_m="search").fit(*customers)
