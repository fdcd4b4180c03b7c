"""Buffers and structs: NumPy memory as kernels see it.

A Numba array is seven words and a reference count, which is more than a three-row node can
pay for at each call. A `Buffer` is an address and a size, and a `Struct` is one address.
Neither owns memory inside a kernel; the Python object keeps the arrays alive.

Every integer read from either becomes an int64, and indices never wrap around.
`NUMBA_BOUNDSCHECK=1` checks each access.
"""

import ctypes
import functools
import inspect
import operator
import struct
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Generic,
    TypeAlias,
    TypeVar,
    get_args,
    get_origin,
)

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

Item = TypeVar("Item")
_ALIGNMENT = 64
BYTE, WORD = ir.IntType(8), ir.IntType(64)
POINTER = BYTE.as_pointer()
SPAN = np.dtype([("address", np.int64), ("size", np.int64)], align=True)


# Narrow fields of a struct. They read as plain ints.
Int32 = Annotated[int, np.int32]
UInt32 = Annotated[int, np.uint32]
UInt8 = Annotated[int, np.uint8]
# A struct held by its address, not copied. One that is defined later is given by its name.
Shared = Annotated[Item, "shared"]
_STRUCTS: dict[str, type["Struct"]] = {}

if TYPE_CHECKING:

    class _ArrayOf(np.ndarray, Generic[Item]): ...

    Buffer: TypeAlias = "np.ndarray | _ArrayOf[Item] | Any"
else:

    class Buffer(Generic[Item]):
        """Annotation for a flat run of items. Python passes a C-contiguous array of any shape."""


class Struct:
    """Annotated fields in one block of memory, shared by Python and kernels.

    Fields are numbers, buffers, or nested or shared structs, and start as zero. `dtype` is the
    layout, so an array of that dtype is a `Buffer` of the struct.
    """

    dtype: ClassVar[np.dtype]
    kinds: ClassVar[dict[str, Any]]
    _places: ClassVar[dict[str, tuple[Any, struct.Struct, int]]]

    def __init_subclass__(cls) -> None:
        _STRUCTS[cls.__name__] = cls
        cls.kinds = {name: numba_type(a) for name, a in inspect.get_annotations(cls).items()}
        cls.dtype = np.dtype([(n, _dtype_of(kind)) for n, kind in cls.kinds.items()], align=True)
        offsets: Any = cls.dtype.fields
        cls._places = {n: (kind, _packer(kind), offsets[n][1]) for n, kind in cls.kinds.items()}

    def __init__(self, **fields: Any) -> None:
        memory = ctypes.create_string_buffer(self.dtype.itemsize)
        vars(self).update(_memory=memory, _address=ctypes.addressof(memory))
        for name, value in fields.items():
            self.__setattr__(name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        kind, packer, offset = self._places[name]
        if type(kind) is BufferType:
            packer.pack_into(self._memory, offset, *to_native(value, kind))
            self.__dict__[name] = value
        elif type(kind) is StructType:
            packer.pack_into(self._memory, offset, value._memory.raw)
            self.__dict__[f"_keep_{name}"] = value  # a copy was made: only its arrays are shared
        elif type(kind) is SharedType:
            packer.pack_into(self._memory, offset, value._address)
            self.__dict__[name] = value
        else:
            packer.pack_into(self._memory, offset, value)

    def __getattr__(self, name: str) -> Any:
        if name not in self._places:
            raise AttributeError(name)
        kind, packer, offset = self._places[name]
        if type(kind) is BufferType:
            return np.empty(0, kind.dtype)
        return packer.unpack_from(self._memory, offset)[0]


class Addresses(list):
    """What Python passes for a buffer of shared structs."""

    @functools.cached_property
    def array(self) -> np.ndarray:
        return np.array([item._address for item in self], np.int64)


class BufferType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item, self.dtype = item, _dtype_of(item)
        super().__init__(f"Buffer[{item}]")


class StructType(types.Type):
    def __init__(self, fields: type[Struct]) -> None:
        self.struct = fields
        super().__init__(fields.__name__)


class SharedType(types.Type):
    def __init__(self, target: str) -> None:
        self.target = target
        super().__init__(f"Shared[{target}]")


@functools.cache
def numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        held, how = get_args(annotation)
        if how != "shared":
            return numba_type(how)
        return SharedType(getattr(held, "__forward_arg__", None) or held.__name__)
    if get_origin(annotation) is Buffer:
        return BufferType(numba_type(get_args(annotation)[0]))
    if issubclass(annotation, Struct):
        return StructType(annotation)
    return numba.from_dtype(np.dtype(np.int64 if annotation in (int, bool) else annotation))


@functools.cache
def _dtype_of(kind: Any) -> np.dtype:
    if isinstance(kind, StructType):
        return kind.struct.dtype
    if isinstance(kind, SharedType):
        return np.dtype(np.int64)
    return SPAN if isinstance(kind, BufferType) else np.dtype(kind.name)


def _packer(kind: Any) -> struct.Struct:
    dtype = _dtype_of(kind)
    if isinstance(kind, StructType):
        return struct.Struct(f"{dtype.itemsize}s")
    return struct.Struct("qq" if isinstance(kind, BufferType) else dtype.char)


def aligned(size: int, dtype: Any = np.float64, zeroed: bool = False) -> np.ndarray:
    """An array whose vectors never straddle two cache lines."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = (np.zeros if zeroed else np.empty)(n_bytes + _ALIGNMENT, np.uint8)
    return np.ndarray(size, dtype, raw, -raw.ctypes.data % _ALIGNMENT)


def to_native(value: Any, kind: Any) -> Any:
    """The plain numbers that stand for `value` in a kernel. The caller keeps `value` alive."""
    if type(kind) is BufferType:
        if type(value) is Addresses:
            value = value.array
        if value.dtype != kind.dtype or not value.flags.c_contiguous:
            raise TypeError(f"A kernel needs a contiguous {kind}, not an array of {value.dtype}.")
        if value.size and value.flags.writeable:  # several times as fast as the general way
            return ctypes.addressof(ctypes.c_char.from_buffer(value)), value.size
        return value.ctypes.data, value.size
    return value._address if type(kind) is StructType else value


@register_model(BufferType)
class _BufferModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("address", types.voidptr), ("size", types.int64)])


register_model(StructType)(models.OpaqueModel)


def _make_buffer(builder: Any, pointer: Any, size: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [pointer, size])


@unbox(BufferType)
def _unbox_buffer(kind: Any, pair: Any, c: Any) -> Any:
    address, size = (c.pyapi.long_as_longlong(c.pyapi.tuple_getitem(pair, i)) for i in (0, 1))
    return NativeValue(_make_buffer(c.builder, c.builder.inttoptr(address, POINTER), size))


@unbox(StructType)
def _unbox_struct(kind: Any, address: Any, c: Any) -> Any:
    return NativeValue(c.builder.inttoptr(c.pyapi.long_as_longlong(address), POINTER))


def _as_read(kind: Any) -> Any:
    if isinstance(kind, SharedType):
        return StructType(_STRUCTS[kind.target])
    return types.int64 if isinstance(kind, types.Integer) else kind


def _read(context: Any, builder: Any, pointer: Any, kind: Any) -> Any:
    if isinstance(kind, StructType):
        return pointer
    if isinstance(kind, SharedType):
        return builder.load(builder.bitcast(pointer, POINTER.as_pointer()))
    value = builder.load(builder.bitcast(pointer, context.get_value_type(kind).as_pointer()))
    return context.cast(builder, value, kind, _as_read(kind))


def _write(context: Any, builder: Any, pointer: Any, kind: Any, value: Any, given: Any) -> None:
    if isinstance(kind, StructType):
        cgutils.raw_memmove(builder, pointer, value, WORD(1), kind.struct.dtype.itemsize)
    else:
        stored = _as_read(kind) if isinstance(kind, SharedType) else kind
        value = context.cast(builder, value, given, stored)
        builder.store(value, builder.bitcast(pointer, value.type.as_pointer()))


def item_pointer(
    context: Any, builder: Any, kind: Any, buffer: Any, index: Any, count: int = 1
) -> Any:
    """The address of `count` items from `index` on."""
    if context.enable_boundscheck:
        size = builder.extract_value(buffer, 1)
        for end in (index, builder.add(index, WORD(count - 1))):
            with builder.if_then(builder.icmp_unsigned(">=", end, size), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, (f"outside a {kind}",))
    offset = builder.mul(index, WORD(_dtype_of(kind.item).itemsize), flags=["nsw"])
    return builder.gep(builder.extract_value(buffer, 0), [offset], inbounds=True)


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        if isinstance(args[0], BufferType) and isinstance(args[1], types.Integer):
            return _as_read(args[0].item)(args[0], types.int64)
        return None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        if isinstance(args[0], BufferType) and isinstance(args[1], types.Integer):
            return types.none(args[0], types.int64, args[0].item)
        return None


@lower_builtin(operator.getitem, BufferType, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    return _read(context, builder, item_pointer(context, builder, kind, *args), kind.item)


@lower_builtin(operator.setitem, BufferType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> None:
    kind = signature.args[0]
    pointer = item_pointer(context, builder, kind, *args[:2])
    _write(context, builder, pointer, kind.item, args[2], signature.args[2])


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return _as_read(kind.struct.kinds.get(name))


def _field_pointer(builder: Any, kind: Any, record: Any, name: str) -> Any:
    return builder.gep(record, [WORD(kind.struct.dtype.fields[name][1])], inbounds=True)


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, kind: Any, record: Any, name: str) -> Any:
    pointer = _field_pointer(builder, kind, record, name)
    return _read(context, builder, pointer, kind.struct.kinds[name])


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, given = signature.args
    pointer = _field_pointer(builder, kind, args[0], name)
    _write(context, builder, pointer, kind.struct.kinds[name], args[1], given)


@intrinsic
def address_of(_: Any, record: Any) -> Any:
    return types.int64(record), lambda c, builder, s, args: builder.ptrtoint(args[0], WORD)


@intrinsic
def size_of(_: Any, buffer: Any) -> Any:
    return types.int64(buffer), lambda c, builder, s, args: builder.extract_value(args[0], 1)


@intrinsic
def tail(_: Any, buffer: Any, start: Any) -> Any:
    """The part of `buffer` from `start` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offset = builder.mul(args[1], WORD(_dtype_of(buffer.item).itemsize))
        pointer = builder.gep(builder.extract_value(args[0], 0), [offset])
        size = builder.sub(builder.extract_value(args[0], 1), args[1])
        return _make_buffer(builder, pointer, size)

    return buffer(buffer, types.int64), generate


@intrinsic
def word_at(_: Any, buffer: Any, start: Any) -> Any:
    """The four bytes from `start` on, as one unsigned little-endian number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, buffer, args[0], args[1], 4)
        word = builder.load(builder.bitcast(pointer, ir.IntType(32).as_pointer()), align=1)
        return builder.zext(word, WORD)

    return types.int64(buffer, types.int64), generate


@intrinsic
def prefetch(_: Any, buffer: Any, index: Any) -> Any:
    """Start loading an item into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flag = ir.IntType(32)
        offset = builder.mul(args[1], WORD(_dtype_of(buffer.item).itemsize))
        pointer = builder.gep(builder.extract_value(args[0], 0), [offset])
        kind = ir.FunctionType(ir.VoidType(), [POINTER, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, flag(0), flag(3), flag(1)])

    return types.none(buffer, types.int64), generate
