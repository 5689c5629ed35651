"""Keeping BLAS out of the way of our own threads, which also makes sums independent of cores."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

# Finding the libraries takes longer than filtering a slice, so it is done once.
_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limit
