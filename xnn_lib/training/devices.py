"""Control of torch's device, thread count, matmul precision, random seed and CUDA graphs."""

import ctypes
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from xnn_lib.errors import InputError

GRAPH_WARMUP_STEPS = 3  # CUDA's libraries allocate their workspaces in these; a graph cannot
# Not Microsoft's "vcomp", whose thread count is process-wide. On Windows torch uses "libiomp".
OPENMP_PREFIXES = ["libgomp", "libiomp", "libomp"]
StepFunction = Callable[[Tensor], None]  # takes the row indices of a batch

_generator_lock = threading.RLock()  # torch has one random generator for the whole process


def select_device(device: str) -> torch.device:
    """Return the named device. "auto" is XNN_DEVICE if set, else a working GPU, else the CPU."""
    name = str(device)
    if name == "auto":
        name = os.environ.get("XNN_DEVICE") or "auto"
    if name == "auto":
        name = "cpu" if find_gpu_error("cuda") else "cuda"
    if name.split(":")[0] not in ("cpu", "cuda"):
        raise InputError(f"Parameter 'device' must be 'auto', 'cpu' or 'cuda'; got {name!r}.")
    if name != "cpu" and (error := find_gpu_error(name)):
        raise InputError(f"The device {name!r} cannot be used ({error}). Choose 'auto' or 'cpu'.")
    return torch.device(name)


@cache
def find_gpu_error(device_name: str) -> str | None:
    """Return why the GPU is unusable, or None. Only running a kernel shows that it is too old."""
    with warnings.catch_warnings(action="ignore"):  # torch warns of an old driver or GPU
        try:
            if not torch.cuda.is_available():
                return "PyTorch finds no GPU, or its driver is too old"
            torch.ones(1, device=device_name).add(1).item()
        except RuntimeError as error:
            return str(error).partition("\n")[0] or repr(error)
    return None


@cache
def raise_malloc_threshold() -> None:
    """Make glibc keep freed memory, which every step would otherwise page-fault in again.

    Once a block of this size has been freed, glibc retains up to twice as much.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit torch to one thread. More gain little, and wait for each other if a core is busy.

    Only the calling thread is limited. `torch.set_num_threads` would also set the default that
    other threads adopt at their first operation; OpenMP's and MKL's own setters are thread-local.
    """
    torch.get_num_threads()  # the first call in a thread applies the default over any limit
    set_mkl_thread_count = _find_mkl_setter()
    with _find_openmp_runtimes().limit(limits=1):
        previous_count = set_mkl_thread_count(1)
        try:
            yield
        finally:
            set_mkl_thread_count(previous_count)


@cache
def _find_openmp_runtimes() -> ThreadpoolController:
    """Return the loaded OpenMP runtimes. Cached, because the scan takes milliseconds."""
    return ThreadpoolController().select(prefix=OPENMP_PREFIXES)


@cache
def _find_mkl_setter() -> Callable[[int], int]:
    """Return the thread-local setter of torch's MKL, which returns the previous thread count.

    threadpoolctl does not find a statically linked MKL. If the symbol is not exported the setter
    is a no-op, and MKL follows OpenMP's limit unless the program has set a thread count itself.
    """
    try:
        return ctypes.CDLL("libtorch_cpu.so").MKL_Set_Num_Threads_Local
    except (OSError, AttributeError):
        return lambda thread_count: 0


@contextmanager
def use_fast_matmul() -> Iterator[None]:
    """Set the float32 matmul precision to "medium", which is faster on some processors.

    The settings are process-wide, so use this inside `seed_torch`, which excludes other fits.
    """
    with _clear_precision_attributes() as attributes:  # or the getter raises if they contradict it
        precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(precision)  # which overwrites the `matmul` attributes
        for backend, value in attributes:
            backend.fp32_precision = value


@contextmanager
def _clear_precision_attributes() -> Iterator[list[tuple[Any, str]]]:
    """Temporarily set the `fp32_precision` attributes to "none". Yield each (backend, old value).

    An attribute that is "none" reads as its parent's value, so parents are cleared first.
    """
    backends: Any = torch.backends
    attributes: list[tuple[Any, str]] = []
    with ExitStack() as stack:
        if hasattr(backends, "fp32_precision"):  # from torch 2.9
            for backend in (backends, backends.cudnn, backends.cuda.matmul, backends.mkldnn.matmul):
                attributes.append((backend, backend.fp32_precision))
                stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "none"
                if backend is backends:  # only `flags` can set the parent of `mkldnn.matmul`
                    stack.enter_context(backends.mkldnn.flags(None, None, None, "none"))
        yield attributes


@contextmanager
def seed_torch(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for one training run, on one thread, and then restore the caller's RNG state."""
    gpus = [device] if device.type == "cuda" else []
    with _generator_lock, limit_to_one_thread(), torch.random.fork_rng(gpus), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if gpus:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        try:
            yield
        except torch.OutOfMemoryError:
            message = "The GPU has too little free memory. Lower batch_size, or use device='cpu'."
            raise InputError(message) from None


@contextmanager
def capture_cuda_graph(step: StepFunction, device: torch.device) -> Iterator[StepFunction]:
    """Yield `step`, or on a GPU a version that replays it as one graph, unless XNN_CUDA_GRAPHS=0.

    A step is hundreds of small kernels, and launching them one by one takes longer than they run.
    """
    if device.type != "cuda" or os.environ.get("XNN_CUDA_GRAPHS") == "0":
        yield step
        return
    stream = _get_side_stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        yield _CapturedStep(step)
    stream.synchronize()


@cache
def _get_side_stream(device: torch.device) -> torch.cuda.Stream:
    """Return a stream that, unlike the default, can be captured. Cached: each holds a workspace."""
    return torch.cuda.Stream(device)


class _CapturedStep:
    """Warms `step` up, records it once, and then replays it. The batch size must not change."""

    def __init__(self, step: StepFunction) -> None:
        self.step = step
        self.call_count = 0
        self.graph = torch.cuda.CUDAGraph()
        self.static_indices = torch.empty(0)  # the graph's input buffer

    def __call__(self, row_indices: Tensor) -> None:
        self.call_count += 1
        if self.call_count <= GRAPH_WARMUP_STEPS:
            self.step(row_indices)
            return
        if self.call_count == GRAPH_WARMUP_STEPS + 1:
            self.static_indices = row_indices.clone()
            stream = torch.cuda.current_stream()
            # "thread_local" lets the program's other threads continue to use the GPU.
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.step(self.static_indices)  # recorded, not run
        self.static_indices.copy_(row_indices)
        self.graph.replay()
