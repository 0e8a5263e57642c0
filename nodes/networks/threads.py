"""The number of threads for work outside torch."""

import torch

_max_thread_count = 1


def limit_threads(thread_count: int) -> None:
    """Set the maximum that `count_search_threads` returns."""
    global _max_thread_count
    _max_thread_count = thread_count


def count_search_threads() -> int:
    """Return the threads for work whose result is independent of their number."""
    return min(_max_thread_count, 4 * torch.get_num_threads())
