"""Inference on many rows in bounded memory."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from xnn_lib.training.devices import limit_to_one_thread, raise_malloc_threshold

PREDICT_BATCH_ROWS = 4096  # few enough that a layer's output stays in the CPU cache


def in_chunks(
    function: Callable[..., Tensor], *tensors: Tensor, size: int = PREDICT_BATCH_ROWS
) -> Tensor:
    """Apply a row-wise function to chunks of rows, without gradients.

    Only one chunk's intermediate results are held per thread. Each of torch's threads takes whole
    chunks, so none waits for another when a core is busy.

    Args:
        function (callable): Maps one chunk of each tensor to a tensor of shape (chunk rows, ...).
        *tensors (Tensor): The arguments of `function`, each of shape (rows, ...).
        size (int): The number of rows in a chunk.

    Returns:
        Tensor: The concatenated results, of shape (rows, ...).
    """
    raise_malloc_threshold()
    n_rows = len(tensors[0])
    n_threads = 1 if tensors[0].is_cuda or n_rows <= 2 * size else torch.get_num_threads()

    @torch.no_grad()
    def compute_chunk(start: int) -> Tensor:
        return function(*(tensor[start : start + size] for tensor in tensors))

    @limit_to_one_thread()
    def write_chunk(start: int) -> None:
        output[start : start + size] = compute_chunk(start)

    with limit_to_one_thread(), ThreadPoolExecutor(n_threads) as pool:
        # Write into one preallocated tensor: a list of chunks would fragment memory.
        first_chunk = compute_chunk(0)
        output = first_chunk.new_empty(n_rows, *first_chunk.shape[1:])
        output[:size] = first_chunk
        map_chunks = pool.map if n_threads > 1 else map
        list(map_chunks(write_chunk, range(size, n_rows, size)))
    return output
