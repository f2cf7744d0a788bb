"""The numba decorator of the search kernels."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compile_kernel(**options: Any) -> Callable[[Callable], Any]:
    """Return `njit(**options)`, with a disk cache if numba finds a writable directory."""

    def compile_function(function: Callable) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:
            return njit(**options)(function)

    return compile_function
