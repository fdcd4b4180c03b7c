"""Vectors of four lanes, with Python's operators.

Lanes hold float64, int32 or a truth value. A plain number beside a vector stands for itself in
every lane. These are generic LLVM vectors, so they lower to SSE, AVX or NEON alike.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from weald.kernels.native.memory import WORD, item_pointer

LANES = 4
Vector: TypeAlias = Any
_INT = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, lane: Any) -> None:
        self.lane = lane
        super().__init__(f"Vector[{lane}]")


FLOATS, INTS, MASK = (VectorType(lane) for lane in (types.float64, types.int32, types.boolean))


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        lane = manager.lookup(kind.lane).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, LANES))


def _pack(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(scalars[0].type, LANES), None)
    for index, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _INT(index))
    return vector


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, LANES), lanes))


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: Any) -> Any:
    if isinstance(given, VectorType):
        return value
    first = _pack(builder, [context.cast(builder, value, given, kind.lane)])
    return _shuffle(builder, first, first, [0] * LANES)


def _shared_kind(kinds: Any) -> Any:
    found = {kind for kind in kinds if isinstance(kind, VectorType)}
    return found.pop() if len(found) == 1 else None


def _define(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Give a two-argument function its meaning on vectors."""

    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            kind = _shared_kind(args)
            return kind and (result or kind)(*map(types.unliteral, args))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _shared_kind(signature.args)
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, kind, *(_spread(context, builder, *pair, kind) for pair in pairs))

    for pair in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *pair)(lower)


def _instruction(for_floats: str, for_ints: str) -> Callable[..., Any]:
    return lambda b, kind, x, y: getattr(b, for_floats if kind == FLOATS else for_ints)(x, y)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda b, kind, x, y: (b.fcmp_ordered if kind == FLOATS else b.icmp_signed)(sign, x, y)


def _extreme(sign: str) -> Callable[..., Any]:
    """The second argument wins where either is NaN."""
    return lambda b, kind, x, y: b.select(_comparison(sign)(b, kind, x, y), x, y)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "xor": ("", "xor"),
    "lshift": ("", "shl"),
    "rshift": ("", "ashr"),
}.items():
    _define(getattr(operator, f"__{_name}__"), _instruction(*_instructions))
    _define(getattr(operator, f"__i{_name}__"), _instruction(*_instructions))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), _comparison(_sign), MASK)


def _extreme_intrinsic(sign: str) -> Any:
    @intrinsic
    def extreme(_: Any, x: Any, y: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            other = _spread(context, builder, args[1], y, x)
            return _extreme(sign)(builder, x, args[0], other)

        return x(x, y), generate

    return extreme


lesser, greater = _extreme_intrinsic("<"), _extreme_intrinsic(">")


@intrinsic
def splat(_: Any, number: Any) -> Any:
    kind = FLOATS if isinstance(number, types.Float) else INTS
    return kind(number), lambda c, builder, s, args: _spread(c, builder, args[0], number, kind)


@intrinsic
def vector(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    kind = FLOATS if isinstance(a, types.Float) else INTS
    return kind(*[kind.lane] * LANES), lambda c, builder, s, args: _pack(builder, args)


@intrinsic
def lane_of(_: Any, source: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.extract_element(*args)
        return value if source == FLOATS else builder.zext(value, WORD)

    return (types.float64 if source == FLOATS else types.int64)(source, types.int64), generate


def _vector_pointer(context: Any, builder: Any, buffer: Any, args: Any) -> Any:
    pointer = item_pointer(context, builder, buffer, args[0], args[1], LANES)
    return builder.bitcast(pointer, context.get_value_type(VectorType(buffer.item)).as_pointer())


@intrinsic
def load(_: Any, buffer: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_pointer(context, builder, buffer, args), align=4)

    return VectorType(buffer.item)(buffer, types.int64), generate


@intrinsic
def store(_: Any, buffer: Any, start: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_pointer(context, builder, buffer, args), align=4)

    return types.none(buffer, types.int64, VectorType(buffer.item)), generate


@intrinsic
def add_to(_: Any, buffer: Any, start: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _vector_pointer(context, builder, buffer, args)
        total = _instruction("fadd", "add")(builder, value, builder.load(pointer, align=4), args[2])
        builder.store(total, pointer, align=4)

    return types.none(buffer, types.int64, VectorType(buffer.item)), generate


@intrinsic
def load_halves(_: Any, buffer: Any, start: Any) -> Any:
    """The low halves of four int64, and their high halves."""
    result = types.UniTuple(INTS, 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, buffer, args[0], args[1], LANES)
        kind = ir.VectorType(_INT, 2 * LANES).as_pointer()
        return context.make_tuple(
            builder, result, _halves(builder, builder.load(builder.bitcast(pointer, kind), align=8))
        )

    return result(buffer, types.int64), generate


def _halves(builder: Any, words: Any) -> list[Any]:
    ints = builder.bitcast(words, ir.VectorType(_INT, 2 * LANES))
    return [_shuffle(builder, ints, ints, list(range(i, 2 * LANES, 2))) for i in (0, 1)]


@intrinsic
def as_vector(_: Any, record: Any) -> Any:
    """The first sixteen bytes of a struct."""
    kind = ir.VectorType(_INT, LANES).as_pointer()
    return INTS(record), lambda c, b, s, args: b.load(b.bitcast(args[0], kind), align=4)


@intrinsic
def gather(_: Any, buffer: Any, indices: Any) -> Any:
    """One item for each lane. Separate loads beat the gather instruction on most processors."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = context.get_value_type(buffer.item).as_pointer()
        lanes = (builder.extract_element(args[1], _INT(i)) for i in range(LANES))
        at = (item_pointer(context, builder, buffer, args[0], builder.zext(i, WORD)) for i in lanes)
        return _pack(builder, [builder.load(builder.bitcast(pointer, item)) for pointer in at])

    return VectorType(buffer.item)(buffer, INTS), generate


@intrinsic
def permute(_: Any, source: Any, lanes: Any) -> Any:
    """Lane i of the result is lane `lanes[i]` of the source."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "+avx," in context.codegen().magic_tuple()[2]:  # LLVM does not find this by itself
            floats = ir.VectorType(ir.FloatType(), LANES)
            kind = ir.FunctionType(floats, [floats, args[1].type])
            llvm = cgutils.get_or_insert_function(
                builder.module, kind, "llvm.x86.avx.vpermilvar.ps"
            )
            moved = builder.call(llvm, [builder.bitcast(args[0], floats), args[1]])
            return builder.bitcast(moved, args[0].type)
        chosen = (builder.extract_element(args[1], _INT(i)) for i in range(LANES))
        return _pack(builder, [builder.extract_element(args[0], lane) for lane in chosen])

    return INTS(INTS, INTS), generate


@intrinsic
def gather_records(_: Any, records: Any, indices: Any, start: Any) -> Any:
    """The fields of the four (float64, int32, int32) records at `indices[start:]`."""
    result = types.Tuple([FLOATS, INTS, INTS])

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair, loaded = ir.VectorType(ir.DoubleType(), 2).as_pointer(), []
        for lane in range(LANES):
            at = item_pointer(context, builder, indices, args[1], builder.add(args[2], WORD(lane)))
            index = builder.zext(builder.load(builder.bitcast(at, _INT.as_pointer())), WORD)
            record = item_pointer(context, builder, records, args[0], index)
            loaded.append(builder.load(builder.bitcast(record, pair), align=8))
        ac, bd = (_shuffle(builder, loaded[i], loaded[i + 2], [0, 1, 2, 3]) for i in (0, 1))
        floats, rest = (_shuffle(builder, ac, bd, [i, i + 4, i + 2, i + 6]) for i in (0, 1))
        return context.make_tuple(builder, result, [floats, *_halves(builder, rest)])

    return result(records, indices, types.int64), generate


@intrinsic
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """Choose without a branch, lane by lane or between two plain values."""
    if condition != MASK:
        kind = types.unliteral(chosen)

        def choose(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            choice = builder.select(*args)
            choice.set_metadata("unpredictable", builder.module.add_metadata([]))
            return choice

        return kind(types.boolean, kind, kind), choose
    kind = _shared_kind((chosen, other)) or (FLOATS if isinstance(chosen, types.Float) else INTS)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args[1:], (chosen, other), strict=True)
        return builder.select(args[0], *(_spread(context, builder, *pair, kind) for pair in pairs))

    return kind(MASK, chosen, other), generate


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A number whose bit i is lane i."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), WORD)

    return types.int64(MASK), generate


def _reduction(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(_: Any, source: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            top = args[0]
            for lanes in [2, 3, 0, 1], [1, 0, 3, 2]:
                top = combine(builder, source, top, _shuffle(builder, top, top, lanes))
            value = builder.extract_element(top, _INT(0))
            return value if source == FLOATS else builder.sext(value, WORD)

        return (types.float64 if source == FLOATS else types.int64)(source), generate

    return reduce


largest, lane_sum = _reduction(_extreme(">")), _reduction(_instruction("fadd", "add"))


@intrinsic
def transpose(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four vectors, of which the i-th holds lane i of each argument."""
    result = types.UniTuple(a, LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = []
        for half in [0, 1, 4, 5], [2, 3, 6, 7]:
            ac, bd = (_shuffle(builder, args[i], args[i + 2], half) for i in (0, 1))
            rows += [_shuffle(builder, ac, bd, lanes) for lanes in ([0, 4, 2, 6], [1, 5, 3, 7])]
        return context.make_tuple(builder, result, rows)

    return result(a, a, a, a), generate


def exchanger(pairs: list[tuple[int, int]]) -> Any:
    """A function that orders each of these pairs of a buffer's vectors in turn, in registers."""

    @intrinsic
    def exchange(_: Any, buffer: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            pointers = {
                at: _vector_pointer(context, builder, buffer, [args[0], WORD(at * LANES)])
                for at in sorted({at for pair in pairs for at in pair})
            }
            held: dict[int, Any] = {}
            for pair in pairs:
                both = [held.get(at) or builder.load(pointers[at], align=4) for at in pair]
                for at, sign in zip(pair, "<>", strict=True):
                    held[at] = _extreme(sign)(builder, INTS, *both)
            for at, value in held.items():
                builder.store(value, pointers[at], align=4)

        return types.none(buffer), generate

    return exchange


def _math_intrinsic(name: str) -> Any:
    @intrinsic
    def function(_: Any, x: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(args[0].type, [args[0].type])
            llvm = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
            return builder.call(llvm, args)

        return FLOATS(FLOATS), generate

    return function


absolute, square_root, floor = map(_math_intrinsic, ("fabs", "sqrt", "floor"))


@intrinsic
def to_floats(_: Any, x: Any) -> Any:
    kind = ir.VectorType(ir.DoubleType(), LANES)
    return FLOATS(INTS), lambda c, builder, s, args: builder.sitofp(args[0], kind)


@intrinsic
def to_ints(_: Any, x: Any) -> Any:
    """Rounds towards zero."""
    kind = ir.VectorType(_INT, LANES)
    return INTS(FLOATS), lambda c, builder, s, args: builder.fptosi(args[0], kind)


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """For whole exponents from -1022 to 1023."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, floats = ir.VectorType(WORD, LANES), args[0].type
        biased = builder.fadd(args[0], ir.Constant(floats, [2.0**52 + 1023] * LANES))
        pattern = builder.shl(builder.bitcast(biased, words), ir.Constant(words, [52] * LANES))
        return builder.bitcast(pattern, floats)

    return FLOATS(FLOATS), generate


@intrinsic
def split_exponent(_: Any, x: Any) -> Any:
    """m and k with x = m * 2**k and m within a factor of the root of two from 1."""
    result = types.UniTuple(FLOATS, 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, floats = ir.VectorType(WORD, LANES), args[0].type
        root_of_half, shift = (ir.Constant(words, [c] * LANES) for c in (0x3FE6A09E667F3BCD, 52))
        pattern = builder.bitcast(args[0], words)
        k = builder.ashr(builder.sub(pattern, root_of_half), shift)
        m = builder.bitcast(builder.sub(pattern, builder.shl(k, shift)), floats)
        exponent = builder.sitofp(builder.trunc(k, ir.VectorType(_INT, LANES)), floats)
        return context.make_tuple(builder, result, [m, exponent])

    return result(FLOATS), generate


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda c, b, s, args: b.cttz(args[0], cgutils.false_bit)


@intrinsic
def bit_length(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(WORD(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@intrinsic
def high_product(_: Any, a: Any, b: Any) -> Any:
    """The high word of the product of two unsigned words."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(word, wide) for word in args))
        return builder.trunc(builder.lshr(product, wide(64)), WORD)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def float_bits(_: Any, number: Any) -> Any:
    return types.int64(types.float64), lambda c, builder, s, args: builder.bitcast(args[0], WORD)
