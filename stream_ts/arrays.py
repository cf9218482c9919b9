"""Arrays that Python owns and kernels reach by address.

A kernel gets one record, whose fields hold the addresses of its arrays. That is cheaper to pass
than the arrays, and it lets each experiment own its memory. Whoever replaces an array must store
the new address.
"""

import mmap
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from stream_ts.compiled import Array, Record, kernel

NONE = -1
NEVER = 2**62
_LARGE_BYTES, _HUGE_BYTES = 1 << 18, 1 << 22
# A field of a `Packed` struct that holds 64 bits of a hash.
Hash = Annotated[int, "unsigned"]


def record(**fields: Any) -> np.dtype[np.void]:
    """A structured type with C alignment."""
    return np.dtype(list(fields.items()), align=True)


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


def _zeros(length: int, dtype: np.dtype[Any]) -> Array:
    """A large array gets pages of its own, since the C library would keep them once it is freed."""
    if length * dtype.itemsize < _LARGE_BYTES:
        return np.zeros(length, dtype)
    pages = mmap.mmap(-1, length * dtype.itemsize, access=mmap.ACCESS_COPY)
    if len(pages) >= _HUGE_BYTES:
        with suppress(AttributeError, OSError):  # Not every system has huge pages.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype)


def grown(array: Array, length: int, used: int | None = None) -> Array:
    """`array`, or a longer one with its first `used` elements. Unused pages take no memory."""
    if length <= len(array):
        return array
    longer, kept = _zeros(max(length, 2 * len(array)), array.dtype), array[:used]
    longer.view(np.uint8)[: kept.nbytes] = kept.view(np.uint8)
    return longer


def packing(kind: type[msgspec.Struct]) -> tuple[np.dtype[np.void], Callable[[Any], bytes]]:
    """The record that kernels see for a struct of numbers, and what turns one into its bytes."""
    codes: dict[Any, str] = {int: "q", bool: "q", float: "d", Hash: "Q"}
    fields = {field.name: codes[field.type] for field in msgspec.structs.fields(kind)}
    pack, astuple = struct.Struct("".join(fields.values())).pack, msgspec.structs.astuple
    return record(**fields), lambda one: pack(*astuple(one))


def _view(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    kind = types.Array(dtype.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
        stride = context.get_constant(types.intp, size)
        data = builder.inttoptr(values[0], array.data.type)
        populate_array(array, data, [values[1]], [stride], stride, None)
        return array._getvalue()

    return kind(types.int64, types.int64, dtype), build


def _clear(_: Any, one: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cgutils.memset(builder, values[0], context.get_constant(types.intp, one.size), 0)
        return context.get_dummy_value()

    return types.none(one), build


def _prefetch(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, in_every_cache, data = number(0), number(3), number(1)
        place = builder.inttoptr(values[0], cgutils.voidptr_t)
        builder.call(function, [place, for_reading, in_every_cache, data])
        return context.get_dummy_value()

    return types.none(types.int64), build


# For kernels: view(address, length, dtype) is an array, and clear(record) zeroes every field.
view: Callable[[int, int, Any], Array] = intrinsic(_view)
clear: Callable[[Record], None] = intrinsic(_clear)
# prefetch(address) has the processor start to fetch that memory. Any address is harmless.
prefetch: Callable[[int], None] = intrinsic(_prefetch)


@kernel
def address_in(content: bytes | bytearray) -> int:
    """Of an argument's first byte."""
    return np.int64(np.frombuffer(content, np.uint8).ctypes.data)  # type: ignore[return-value]


class Hook:
    """A kind of kernel that is called by its address, so that it is compiled apart from its caller.

    Each parameter is `int`, a dtype for one record, or a list of one dtype for an array. A kernel
    calls it with `call(address, (arguments))`, and it returns nothing.
    """

    def __init__(self, *parameters: Any) -> None:
        kinds = self._kinds = tuple(map(_numba_type, parameters))

        def call(_: Any, address: Any, arguments: Any) -> Any:
            return types.none(types.int64, numba.types.Tuple(kinds)), self._build

        self.call: Callable[[int, Sequence[Any]], None] = intrinsic(call)

    def address(self, function: Any) -> int:
        """Compiles the kernel, or loads it from the cache. The address of None is 0."""
        if function is None:
            return 0
        function.entry_point.compile(self._kinds)
        compiled = function.entry_point.overloads[self._kinds]
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    def _build(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(types.none, self._kinds)
        function = builder.inttoptr(values[0], kind.as_pointer())
        arguments = cgutils.unpack_tuple(builder, values[1])
        status, _ = convention.call_function(builder, function, types.none, self._kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()


def _numba_type(parameter: Any) -> Any:
    if isinstance(parameter, list):
        return types.Array(numba.from_dtype(np.dtype(parameter[0])), 1, "C")
    return types.int64 if parameter is int else numba.from_dtype(parameter)
