"""Sharing the reading and encoding of a table among fits."""

import hashlib
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

Made = TypeVar("Made")


class Memo:
    """Stands for a table in `fit` and `predict`, and keeps what they make of it."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self._made: dict[bytes, Any] = {}


def recall(memo: Any, key: Any, make: Callable[[], Made]) -> Made:
    """`make()`, only once for each key if `memo` is one."""
    if type(memo) is not Memo:
        return make()
    if (name := hashlib.sha256(pickle.dumps(key)).digest()) not in memo._made:
        memo._made[name] = make()
    return memo._made[name]


def table_of(X: Any) -> Any:
    return X.table if type(X) is Memo else X
