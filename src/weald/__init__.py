"""Exact tree ensembles, fast, with scikit-learn's interface and honest scores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weald.assess.comparison import compare  # noqa: F401
    from weald.assess.evaluation import evaluate  # noqa: F401
    from weald.assess.search import EnsembleSearch  # noqa: F401
    from weald.assess.stability import stability  # noqa: F401
    from weald.estimators import *  # noqa: F403
    from weald.explain.importance import importance  # noqa: F401
    from weald.explain.shap import shap_values  # noqa: F401
    from weald.export.file import load  # noqa: F401
    from weald.export.from_sklearn import from_sklearn  # noqa: F401
    from weald.export.onnx import to_onnx  # noqa: F401
    from weald.export.to_sklearn import to_sklearn  # noqa: F401

__version__ = "0.1.0"

# Numba and scikit-learn load on first use, so that the command starts at once.
_HOMES = {
    "EnsembleSearch": "assess.search",
    "compare": "assess.comparison",
    "evaluate": "assess.evaluation",
    "from_sklearn": "export.from_sklearn",
    "load": "export.file",
    "to_onnx": "export.onnx",
    "to_sklearn": "export.to_sklearn",
    "importance": "explain.importance",
    "shap_values": "explain.shap",
    "stability": "assess.stability",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"weald.{_HOMES[name]}"), name)
    if name in ("dask", "plot"):
        return import_module(f"weald.{name}")
    if name == "__all__":
        functions = _HOMES.keys() - {"to_onnx"}  # which needs an extra
        return [*import_module("weald.estimators").__all__, *sorted(functions)]
    if name[0].isupper() and hasattr(estimators := import_module("weald.estimators"), name):
        return getattr(estimators, name)
    raise AttributeError(f"module 'weald' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__getattr__("__all__")]
