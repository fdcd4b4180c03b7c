"""Decorators that turn Python functions into machine code.

    @kernel    called from Python, or by address through `invoke`; one signature; cached on disk
    @routine   called by name from other compiled code
    @inlined   a routine that is always merged into its caller

Numba compiles a routine again inside each of its callers. A kernel reached through `invoke` is
compiled once, and only if some fit asks for its address, which keeps a first fit short.
"""

import ctypes
import functools
import hashlib
import inspect
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.extending import intrinsic, register_jitable

from weald.kernels.native.memory import numba_type, to_native

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _source_digest() -> str:
    """Numba's cache watches one file, so it would miss an edit to a routine in another."""
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for path in sorted(Path(str(files("weald.kernels"))).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class Kernel:
    """A function compiled on first use for the types in its annotations. It releases the GIL."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function).parameters.values()
        self._kinds = tuple(numba_type(parameter.annotation) for parameter in parameters)
        function.__qualname__ += f"_{_source_digest()}"  # the name is part of the cache's key
        try:
            self.dispatcher = numba.njit(function, nogil=True, cache=True, **_OPTIONS)
        except RuntimeError:  # no folder is writable
            self.dispatcher = numba.njit(function, nogil=True, **_OPTIONS)

    @functools.cached_property
    def _compiled(self) -> Any:
        self.dispatcher.compile(self._kinds)
        return self.dispatcher.overloads[self._kinds]

    @functools.cached_property
    def address(self) -> int:
        compiled = self._compiled
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    def __call__(self, *args: Any) -> Any:
        return self._compiled.entry_point(*map(to_native, args, self._kinds))


kernel = Kernel


def routine(function: Function, forceinline: bool = False) -> Function:
    dispatcher = numba.njit(function, no_cpython_wrapper=True, forceinline=forceinline, **_OPTIONS)
    resolve = dispatcher.get_call_template
    # Numba would compile it again for each constant that it is called with.
    dispatcher.get_call_template = lambda args, kws: resolve(tuple(map(types.unliteral, args)), kws)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    return routine(function, forceinline=True)


def also_inlined(function: Function) -> Function:
    """Python calls it as it is, and compiled code as if it were `inlined`."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def callback(function: Callable[..., Any], n_words: int) -> tuple[Any, int]:
    """What keeps a Python function alive, and its address for `invoke`. It must not raise.

    It gets each number as one word, and each buffer as two: its address and its size.
    """
    kind = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * (2 + n_words))
    # Numba's convention: places for the result and for an error come first, and 0 is success.
    held = kind(lambda _, __, *words: function(*words) or 0)
    return held, ctypes.cast(held, ctypes.c_void_p).value or 0


@intrinsic
def invoke(_: Any, address: Any, *args: Any) -> Any:
    """Call the kernel at `address`. It must take exactly these types and return nothing."""
    kinds = [types.unliteral(kind) for kind in args]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention = context.call_conv
        function_type = convention.get_function_type(types.none, kinds)
        function = builder.inttoptr(values[0], function_type.as_pointer())
        given = [builder.extract_value(values[1], i) for i in range(len(kinds))]
        status, _ = convention.call_function(builder, function, types.none, kinds, given)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)

    return types.none(types.int64, types.StarArgTuple.from_types(kinds)), generate
