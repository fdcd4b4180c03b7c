"""Words of an int64 buffer through which threads signal to each other."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from weald.kernels.native.memory import WORD, item_pointer


def _word(context: Any, builder: Any, buffer: Any, args: Any) -> Any:
    return builder.bitcast(item_pointer(context, builder, buffer, *args[:2]), WORD.as_pointer())


@intrinsic
def observe(_: Any, buffer: Any, index: Any) -> Any:
    """Read a word, and see all that its writer did before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_word(context, builder, buffer, args), "acquire", 8)

    return types.int64(buffer, types.int64), generate


def _exchange(operation: str) -> Any:
    @intrinsic
    def exchange(_: Any, buffer: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            word = _word(context, builder, buffer, args)
            return builder.atomic_rmw(operation, word, args[2], "acq_rel")

        return types.int64(buffer, types.int64, types.int64), generate

    return exchange


# Each returns what the word held before.
increase_by, increase_to = _exchange("add"), _exchange("max")


@intrinsic
def pause(_: Any) -> Any:
    """Let the other thread of this core run, in a loop that waits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            kind = ir.FunctionType(ir.VoidType(), [])
            hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause")
            builder.call(hint, [])

    return types.none(), generate
