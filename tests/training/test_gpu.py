"""These run only where PyTorch finds a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from xnn_lib import InterpreTabNetClassifier, load
from xnn_lib.errors import InputError
from xnn_lib.studies import neural_baselines
from xnn_lib.studies.splits import make_split
from xnn_lib.training import Schedule, Trainer
from xnn_lib.training.devices import seed_torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def gpu_model(make_classifier, adult):
    return make_classifier(device="cuda").fit(*adult[:2])


def test_gpu_fit_matches_cpu_accuracy(gpu_model, make_classifier, adult):
    X, y, X_test, y_test = adult
    expected = make_classifier(device="cpu").fit(X, y).score(X_test, y_test)
    assert gpu_model.score(X_test, y_test) == pytest.approx(expected, abs=0.02)


def test_gpu_model_predicts_identically_when_loaded_on_cpu(gpu_model, adult, tmp_path):
    gpu_model.save(tmp_path / "model.xnn")
    actual = load(tmp_path / "model.xnn", device="cpu").predict_proba(adult[2])
    np.testing.assert_allclose(actual, gpu_model.predict_proba(adult[2]), atol=1e-8)


def test_gpu_prediction_is_independent_of_batch(gpu_model, adult):
    X = adult[2]
    np.testing.assert_allclose(gpu_model.predict_proba(X[:1]), gpu_model.predict_proba(X)[:1])


def test_seeded_fit_is_deterministic_with_or_without_graphs(make_classifier, adult, monkeypatch):
    X, y, X_test, _ = adult

    def compute_probabilities(graphs_flag):
        monkeypatch.setenv("XNN_CUDA_GRAPHS", graphs_flag)
        return make_classifier(device="cuda", random_state=0).fit(X, y).predict_proba(X_test)

    expected = compute_probabilities("1")
    np.testing.assert_array_equal(compute_probabilities("1"), expected)
    np.testing.assert_array_equal(compute_probabilities("0"), expected)


def test_tabtransformer_trains_with_graph_capture(monkeypatch):
    monkeypatch.setenv("XNN_DEVICE", "cuda")
    split = make_split("adult:8000", None, 0)
    fitted = neural_baselines.train_transformer_variant(split, 0, epochs=3)
    assert np.mean(fitted.predict(split.X_test).argmax(axis=1) == split.y_test) > 0.8


def test_prediction_runs_during_graph_capture_in_another_thread(adult):
    X, y, X_test, _ = adult

    def fit_model():
        return InterpreTabNetClassifier(max_epochs=2, device="cuda", random_state=0).fit(X, y)

    model = fit_model()
    expected = model.predict_proba(X_test)
    with ThreadPoolExecutor(1) as pool:
        futures = [pool.submit(fit_model) for _ in range(4)]
        while not futures[-1].done():
            np.testing.assert_array_equal(model.predict_proba(X_test), expected)
    for future in futures:
        np.testing.assert_array_equal(future.result().predict_proba(X_test), expected)


def test_fit_recovers_after_out_of_memory_error(adult):
    X, y, X_test, y_test = adult
    model = InterpreTabNetClassifier(n_d=4096, n_a=4096, max_epochs=1, device="cuda")
    torch.cuda.empty_cache()
    limit_bytes = torch.cuda.memory_reserved() + 2**28
    torch.cuda.set_per_process_memory_fraction(limit_bytes / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(InputError, match="too little free memory"):
            model.fit(X, y)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert model.set_params(n_d=16, n_a=16, max_epochs=None).fit(X, y).score(X_test, y_test) > 0.8


def test_captured_steps_match_eager_steps(monkeypatch):
    def compute_histories(graphs_flag):
        monkeypatch.setenv("XNN_CUDA_GRAPHS", graphs_flag)
        x = torch.linspace(-1, 1, 64, device="cuda")[:, None]

        def train_module(learning_rate):
            with seed_torch(0, x.device):
                module = torch.nn.Linear(1, 1).cuda()

                def compute_loss(progress, x):
                    return (module(x) - 3 * x - progress).square().mean()

                schedule = Schedule(
                    learning_rate,
                    16,
                    20,
                    20,
                    ema_steps=3,
                    max_gradient_norm=1,
                    has_cosine_decay=True,
                )
                return Trainer(
                    module, compute_loss, [x], lambda: compute_loss(1, x), schedule
                ).fit()

        return np.array([train_module(0.1), train_module(0.03)])

    np.testing.assert_allclose(compute_histories("1"), compute_histories("0"), rtol=1e-4)
