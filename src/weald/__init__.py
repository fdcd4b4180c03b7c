"""Exact tree ensembles, fast, with scikit-learn's interface and honest scores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weald.estimators import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Numba and scikit-learn load on first use, so that the command starts at once.
    if name == "__all__" or name[0].isupper():
        estimators = import_module("weald.estimators")
        if hasattr(estimators, name):
            return getattr(estimators, name)
    raise AttributeError(f"module 'weald' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__getattr__("__all__")]
