"""Compiling every kernel ahead of its first use."""

import importlib
import pkgutil

import weald.kernels
from weald.kernels.native.compiler import Kernel
from weald.threads import progress_bar


def compile_kernels(shows_progress: bool) -> int:
    """Returns how many there are."""
    found = pkgutil.walk_packages(weald.kernels.__path__, "weald.kernels.")
    modules = [importlib.import_module(module.name) for module in found]
    kernels = dict.fromkeys(
        k for module in modules for k in vars(module).values() if isinstance(k, Kernel)
    )
    with progress_bar("Compiling" if shows_progress else None, len(kernels)) as show:
        for done, kernel in enumerate(kernels, 1):
            _ = kernel.address
            show(done)
    return len(kernels)
