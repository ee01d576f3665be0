"""SIMD vectors for numba kernels, which LLVM keeps in registers on any processor.

An auto-vectorised loop over a short vector spends most of its time on overlap checks and
remainders, and keeps its operands in memory. `SimdVector` avoids both, for two array layouts:

- a padded matrix has float32 rows of a multiple of `SIMD_WIDTH` columns, such as factor vectors;
- a panel has `LANES` columns of any dtype, each of which belongs to an independent computation.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

import matchmark as mm

# mypy: disable-error-code="untyped-decorator"

SIMD_WIDTH, LANES = 16, 32
_CACHE_LINE_BYTES = 64


def alloc_padded(height: int, width: int) -> mm.Array:
    """Return float32 zeros, with `width` rounded up to a multiple of `SIMD_WIDTH`."""
    width += -width % SIMD_WIDTH
    return _align_rows(np.zeros(height * width + SIMD_WIDTH, np.float32), height, width)


def alloc_panel(height: int, dtype: type[np.generic], value: float = 0) -> mm.Array:
    return _align_rows(np.full(height * LANES + _CACHE_LINE_BYTES, value, dtype), height, LANES)


def _align_rows(buffer: mm.Array, height: int, width: int) -> mm.Array:
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[offset : offset + height * width].reshape(height, width)


class SimdVector(types.Type):
    """The numba type. A binary operator takes two equal types, or a float32 on the left.

    If `contract` is true, as for padded matrices, LLVM may fuse a multiplication with an addition.
    If false, as for panels, results are bitwise equal to those of scalar code.
    """

    def __init__(self, dtype: Any, width: int = LANES, contract: bool = False) -> None:
        self.dtype, self.width, self.contract = dtype, width, contract
        super().__init__(f"SimdVector({dtype}, {width}, contract={contract})")


_FLOATS, _MASK = SimdVector(types.float32, SIMD_WIDTH, contract=True), SimdVector(types.boolean)


@register_model(SimdVector)
def _create_data_model(manager: Any, vector: SimdVector) -> Any:
    element = manager.lookup(vector.dtype).get_value_type()
    return models.PrimitiveModel(manager, vector, ir.VectorType(element, vector.width))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return matrix[row, column : column + SIMD_WIDTH]."""
    return (_FLOATS(matrix, types.intp, types.intp), _emit_load) if _is_padded(matrix) else None


@intrinsic
def load_row(_: Any, matrix: Any, row: Any, shape: Any) -> Any:
    """Return matrix[row] as one vector. `shape` is a tuple with one item per `SIMD_WIDTH`."""

    def emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_load(context, builder, signature, [*args[:2], cgutils.intp_t(0)])

    vector = SimdVector(types.float32, len(shape) * SIMD_WIDTH, contract=True)
    return (vector(matrix, types.intp, shape), emit_load) if _is_padded(matrix) else None


@intrinsic
def load_lanes(_: Any, panel: Any, row: Any) -> Any:
    """Return panel[row], or the `row`-th block of `LANES` elements of a flat array."""
    return SimdVector(panel.dtype)(panel, types.intp), _emit_load


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    signature = types.void(matrix, types.intp, types.intp, vector)
    return (signature, _emit_store) if _is_padded(matrix) else None


@intrinsic
def store_lanes(_: Any, panel: Any, row: Any, vector: Any) -> Any:
    return types.void(panel, types.intp, SimdVector(panel.dtype)), _emit_store


@intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    return _FLOATS(types.float32), _emit_broadcast


@intrinsic
def fill_lanes(_: Any, scalar: Any, like: Any) -> Any:
    """Return `scalar` in every lane, cast to the dtype of the array `like`."""
    return SimdVector(like.dtype)(like.dtype, like), _emit_broadcast


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return if_true(_MASK, if_true, if_true), lambda _, builder, __, args: builder.select(*args)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, fused if possible. The result is portable only if a * b is exact."""

    def emit_fma(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(*args[:2], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return a(a, a, a), emit_fma


@intrinsic
def to_bitmask(_: Any, mask: Any) -> Any:
    def emit_cast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_MASK), emit_cast


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def to_float64(_: Any, vector: Any) -> Any:
    def emit_cast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(signature.return_type))

    return SimdVector(types.float64)(SimdVector(types.float32)), emit_cast


@intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    def emit_sum(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = range(0, vector.width, SIMD_WIDTH)
        blocks = (_emit_shuffle(builder, args[0], [*range(i, i + SIMD_WIDTH)]) for i in starts)
        sums = reduce(partial(builder.fadd, flags=["contract"]), blocks)
        while half := sums.type.count // 2:
            halves = (_emit_shuffle(builder, sums, [*range(i, i + half)]) for i in (0, half))
            sums = builder.fadd(*halves)
        return builder.extract_element(sums, cgutils.int32_t(0))

    return types.float32(vector), emit_sum


@mm.kernel(inline="always")
def dot(a: mm.Array, i: Any, b: mm.Array, j: Any) -> np.float32:
    sums = broadcast(0)
    for f in range(0, a.shape[1], SIMD_WIDTH):
        sums += load(a, i, f) * load(b, j, f)
    return reduce_sum(sums)


@mm.kernel(_nrt=False)
def scatter_rows(x: mm.Rows, rows: mm.Indexes, first: int, out: mm.Array, erase: np.bool_) -> None:
    """Write the rows from `rows[first]` on to the lanes of the panel `out`, or NaN if `erase`.

    `erase` is a numpy scalar because numba would compile once for each Python literal.
    """
    starts, columns, values = x
    for lane in range(min(LANES, len(rows) - first)):
        row = rows[first + lane]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            out[np.uint32(columns[entry]), lane] = np.float32(np.nan) if erase else values[entry]


def _is_padded(array_type: Any) -> bool:
    return (array_type.dtype, array_type.ndim, array_type.layout) == (types.float32, 2, "C")


def _emit_address(context: Any, builder: Any, array_type: Any, array: Any, *index: Any) -> Any:
    view = context.make_array(array_type)(context, builder, array)
    if len(index) == 1:  # a panel, whose row stride is a compile-time constant
        return builder.gep(view.data, [builder.mul(index[0], cgutils.intp_t(LANES))])
    return cgutils.get_item_pointer(context, builder, array_type, view, index)


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, vector = signature.args[0], context.get_value_type(signature.return_type)
    address = _emit_address(context, builder, array_type, *args)
    address = builder.bitcast(address, vector.as_pointer())
    return builder.load(address, typ=vector, align=array_type.dtype.bitwidth // 8)


def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    array_type, (*element, vector) = signature.args[0], args
    address = _emit_address(context, builder, array_type, *element)
    address = builder.bitcast(address, vector.type.as_pointer())
    builder.store(vector, address, align=array_type.dtype.bitwidth // 8)


def _emit_broadcast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = context.get_value_type(signature.return_type)(None)
    vector = builder.insert_element(vector, args[0], cgutils.int32_t(0))
    return _emit_shuffle(builder, vector, [0] * vector.type.count)


def _emit_shuffle(builder: Any, vector: Any, indexes: list[int]) -> Any:
    mask = ir.VectorType(cgutils.int32_t, len(indexes))(indexes)
    return builder.shuffle_vector(vector, vector, mask)


def _register_operator(op: Callable[..., Any], float_op: str, int_op: str, *predicate: str) -> None:
    """`float_op` and `int_op` name `IRBuilder` methods. A comparison also has a `predicate`."""

    def emit_operator(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (left, right), vector = args, signature.args[1]
        if left.type != right.type:
            left = _emit_broadcast(context, builder, signature, args)
        emit = getattr(builder, float_op if isinstance(vector.dtype, types.Float) else int_op)
        return emit(*predicate, left, right, **{"flags": ["contract"]} if vector.contract else {})

    def infer_type(left: Any, right: Any) -> Any:
        if not isinstance(right, SimdVector):
            return None
        if predicate:
            return SimdVector(types.boolean, right.width) if left == right else None
        return right if left == right or left == right.dtype == types.float32 else None

    type_callable(op)(lambda _: infer_type)
    for left_type in SimdVector, types.float32:
        lower_builtin(op, left_type, SimdVector)(emit_operator)


_register_operator(operator.add, "fadd", "add")
_register_operator(operator.iadd, "fadd", "add")
_register_operator(operator.sub, "fsub", "sub")
_register_operator(operator.mul, "fmul", "mul")
_register_operator(operator.truediv, "fdiv", "sdiv")
_register_operator(operator.and_, "and_", "and_")
_register_operator(operator.lt, "fcmp_ordered", "icmp_signed", "<")
_register_operator(operator.eq, "fcmp_ordered", "icmp_signed", "==")
