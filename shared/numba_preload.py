"""Importing this loads Numba's compiler, which processes that are forked afterwards then share."""

from .compiled import compile_kernel


@compile_kernel
def _load_compiler() -> None:
    pass


_load_compiler()
