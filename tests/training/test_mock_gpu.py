"""Run every trainer's GPU path on the CPU, and record the operations that a real GPU would reject.

Tensors are tagged as being on the GPU. This cannot test kernels or graph capture.
"""

from contextlib import nullcontext

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from xnn_lib import InterpreTabNetClassifier, XNNRulesRegressor, XNNTabClassifier
from xnn_lib.estimator import network_classifier
from xnn_lib.studies import neural_baselines, spaces
from xnn_lib.studies.splits import make_split
from xnn_lib.tabnet import losses, network
from xnn_lib.training import Trainer, devices
from xnn_lib.training.encoder import Encoder
from xnn_lib.training.trainer import adam

SYNCHRONIZING_OPS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__"}
SYNCHRONIZING_OPS |= {"nonzero", "unique", "bincount", "masked_select"}  # data-dependent shapes
CROSS_DEVICE_OPS = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}


def list_tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def mark_tensors(tree, is_gpu=True):
    for tensor in list_tensors(tree):
        tensor.untyped_storage().is_on_gpu = is_gpu
    return tree


def find_device_type(arguments):
    names = (argument for argument in arguments if isinstance(argument, str | torch.device))
    return next((torch.device(name).type for name in names), None)


class MockGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.violations = set()
        self.is_in_step = False
        self.gpu_step_count = 0

    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if function == Tensor.device.__get__ and is_on_gpu(args[0]):
            return torch.device("cuda", 0)
        if function == Tensor.is_cuda.__get__:
            return is_on_gpu(args[0])
        if name == "cpu":
            return self.move_tensor(args[0], to_gpu=False)
        if name == "to" and (device_type := find_device_type([*args[1:], kwargs.get("device")])):
            dtypes = (
                value for value in [*args, *kwargs.values()] if isinstance(value, torch.dtype)
            )
            return self.move_tensor(args[0].to(next(dtypes, args[0].dtype)), device_type == "cuda")
        if find_device_type([kwargs.get("device")]) == "cuda":
            return mark_tensors(function(*args, **kwargs | {"device": "cpu"}))

        operands = list_tensors([args, kwargs])
        if not any(map(is_on_gpu, operands)) or name in CROSS_DEVICE_OPS:
            return function(*args, **kwargs)
        if name in ("numpy", "__array__"):
            self.violations.add("numpy of GPU tensor")
        if name in SYNCHRONIZING_OPS and self.is_in_step:
            self.violations.add("synchronization in step")
        if not (name == "__getitem__" and is_on_gpu(args[0])):  # an index may be on the CPU
            self.check_same_device(operands, name)
        return mark_tensors(function(*args, **kwargs))

    def check_same_device(self, tensors, name):
        if any(tensor.ndim and not is_on_gpu(tensor) for tensor in tensors):
            self.violations.add(f"mixed devices in {name}")

    def move_tensor(self, tensor, to_gpu):
        if is_on_gpu(tensor) == to_gpu:
            return tensor
        if self.is_in_step:
            self.violations.add("device transfer in step")
        return mark_tensors(tensor.clone(), to_gpu)


@pytest.fixture
def gpu(monkeypatch):
    mode = MockGpu()
    original_step = Trainer.step

    def track_step(trainer, row_indices):
        mode.is_in_step = True
        mode.gpu_step_count += row_indices.is_cuda
        original_step(trainer, row_indices)
        mode.is_in_step = False

    def run_adam_unmocked(*args, **kwargs):  # its C++ code checks the tensors' real device
        with torch._C.DisableTorchFunction():
            mode.check_same_device(list_tensors([args, kwargs]), "adam")
            adam(*args, **kwargs | {"capturable": False})

    monkeypatch.delenv("XNN_DEVICE", raising=False)
    monkeypatch.setenv("XNN_CUDA_GRAPHS", "0")
    monkeypatch.setattr(network_classifier, "MAX_CPU_PREDICT_ROWS", 0)
    monkeypatch.setattr(Trainer, "step", track_step)
    monkeypatch.setattr("xnn_lib.training.trainer.adam", run_adam_unmocked)
    monkeypatch.setattr(devices, "find_gpu_error", lambda name: None)
    for name in ("device", "manual_seed", "get_rng_state", "set_rng_state"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: nullcontext())
    with mode:
        yield mode


def assert_valid_gpu_run(gpu):
    assert gpu.gpu_step_count > 0
    assert gpu.violations == set()


def test_classifier_runs_on_gpu(gpu, make_brief_classifier, make_customers, tmp_path):
    X, y, _ = make_customers(80)
    model = make_brief_classifier().fit(X, y)
    model.predict(X)
    explain_rows = model.explain if hasattr(model, "explain") else model.masks
    explain_rows(X)
    model.save(tmp_path / "model.xnn")
    assert_valid_gpu_run(gpu)


@pytest.mark.parametrize(
    "model",
    [
        XNNRulesRegressor(max_rules=2),
        InterpreTabNetClassifier(r_m="search", max_epochs=1, n_steps=2),
        XNNTabClassifier.from_preset("adult", max_epochs=1, labeller=None),
        XNNTabClassifier(strict=True, max_epochs=1),
    ],
    ids=["regression", "search", "preset", "strict"],
)
def test_training_variant_runs_on_gpu(gpu, model, make_customers):
    X, _, score = make_customers(60)
    model.fit(X, score > 0).predict(X)
    assert_valid_gpu_run(gpu)


@pytest.mark.parametrize("model", ["MLP", "TabTransformer"])
def test_study_network_runs_on_gpu(gpu, model, monkeypatch, tmp_path):
    monkeypatch.setattr(spaces, "get_build_directory", lambda: tmp_path)
    neural_baselines.train_tuned_black_box(
        make_split("adult:200", None, 0), 0, model, trials=1, epochs=1
    ).get_details()
    assert_valid_gpu_run(gpu)


@pytest.mark.parametrize(
    "target, name, replacement, expected",
    [
        (network, "_sample_gumbel", lambda z: torch.rand(z.shape), "mixed devices in mul"),
        (losses, "kl_to_uniform", lambda Q: Q.mean().item(), "synchronization in step"),
        (losses, "kl_to_uniform", lambda Q: Q.mean().cpu(), "device transfer in step"),
        (
            Encoder,
            "apply_mask",
            lambda _, x, mask: x + mask.detach().numpy().item(0),
            "numpy of GPU tensor",
        ),
    ],
)
def test_mock_gpu_detects_injected_violation(
    gpu, target, name, replacement, expected, make_customers, monkeypatch
):
    monkeypatch.setattr(target, name, replacement)
    InterpreTabNetClassifier(max_epochs=1, n_steps=2).fit(*make_customers(40)[:2])
    assert expected in gpu.violations
