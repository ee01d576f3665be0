"""A memory prefetch intrinsic for kernels."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, prefetch `array[index]`. `index`, an int or a tuple, may be out of bounds."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array_type, index_type = signature.args
        indices = arguments[1:]
        if isinstance(index_type, numba.types.UniTuple):
            indices = cgutils.unpack_tuple(builder, arguments[1])
        view = context.make_array(array_type)(context, builder, arguments[0])
        pointer = cgutils.get_item_pointer(context, builder, array_type, view, indices)
        address = builder.bitcast(pointer, cgutils.voidptr_t)
        read, locality, data_cache = map(cgutils.int32_t, (0, 3, 1))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, read, locality, data_cache])

    index_type = numba.intp if array.ndim == 1 else numba.types.UniTuple(numba.intp, array.ndim)
    return numba.void(array, index_type), generate_code
