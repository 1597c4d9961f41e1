"""Machine operations that Numba lacks: half precision, prefetching, and vectors in registers.

Numba has no float16 on a CPU, so kernels take such arrays viewed as uint16. A *tile* is some
neighbouring columns of one row, held as one vector.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numba.extending import models, register_model

from satg_scale.kernels.float16 import extend, truncate

# Callers do not pass an intrinsic's first parameter, which its type hints cannot say.
intrinsic: Any = extending.intrinsic
trailing_zeros: Any = numbers.trailing_zeros

_I32 = ir.IntType(32)


class _Tile(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Tile({dtype}, {lanes})")


@register_model(_Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


def _pointer(context: Any, builder: Any, kind: Any, args: Any, target: Any) -> Any:
    """Return the address of args[0][args[1], args[2]] as a pointer to `target`."""
    array = context.make_array(kind)(context, builder, args[0])
    address = cgutils.get_item_pointer(context, builder, kind, array, list(args[1:3]))
    return builder.bitcast(address, target.as_pointer())


@intrinsic
def widen(_: Any, bits: Any) -> Any:
    """Return the float32 value of a float16's bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return extend(context, builder, args[0])

    return types.float32(types.uint16), emit


@intrinsic
def narrow(_: Any, value: Any) -> Any:
    """Return the bits of the float16 nearest to a float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return truncate(context, builder, args[0])

    return types.uint16(types.float32), emit


@intrinsic
def as_float(_: Any, bits: Any) -> Any:
    """Return the float32 that has these bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.FloatType())

    return types.float32(types.uint32), emit


@intrinsic
def as_bits(_: Any, value: Any) -> Any:
    """Return the bits of a float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], _I32)

    return types.uint32(types.float32), emit


@intrinsic
def prefetch(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Ask for the cache line of table[row, column]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, table, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])

    return types.void(table, types.intp, types.intp), emit


@intrinsic
def load_tile(_: Any, table: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Return table[row, column : column + len(lanes)], where `lanes` is a tuple."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_pointer(context, builder, table, args, vector), align=2)

    return _Tile(table.dtype, len(lanes))(table, types.intp, types.intp, lanes), emit


@intrinsic
def store_tile(_: Any, table: Any, row: Any, column: Any, tile: Any) -> Any:
    """Write a tile from table[row, column] on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _pointer(context, builder, table, args, args[3].type), align=2)

    return types.void(table, types.intp, types.intp, tile), emit


@intrinsic
def combine(_: Any, result: Any, tile: Any) -> Any:
    """Add a float16 tile to a float32 result, or take the minimum of two integer tiles."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = args
        if result.dtype == types.float32:
            return builder.fadd(left, extend(context, builder, right))
        return builder.select(builder.icmp_unsigned("<", left, right), left, right)

    return result(result, tile), emit


@intrinsic
def dot(_: Any, left: Any, i: Any, right: Any, j: Any, lanes: Any) -> Any:
    """Return left[i] @ right[j], for float32 rows as long as the tuple `lanes`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one, other = (
            builder.load(_row(context, builder, signature, args, at), align=4) for at in (0, 2)
        )
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), one.type])
        name = f"llvm.vector.reduce.fadd.v{len(lanes)}f32"
        total = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(total, [ir.FloatType()(0), builder.fmul(one, other)], fastmath=["fast"])

    return types.float32(left, types.intp, right, types.intp, lanes), emit


@intrinsic
def add_scaled(_: Any, target: Any, i: Any, source: Any, j: Any, factor: Any, lanes: Any) -> Any:
    """Add source[j] * factor to target[i], for float32 rows as long as the tuple `lanes`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        into, row = (_row(context, builder, signature, args, at) for at in (0, 2))
        factors = into.type.pointee(None)
        for lane in range(len(lanes)):
            factors = builder.insert_element(factors, args[4], _I32(lane))
        term = builder.fmul(builder.load(row, align=4), factors)
        builder.store(builder.fadd(builder.load(into, align=4), term), into, align=4)

    return types.void(target, types.intp, source, types.intp, types.float32, lanes), emit


def _row(context: Any, builder: Any, signature: Any, args: Any, at: int) -> Any:
    """Return args[at][args[at + 1]] as a pointer to a vector as long as the last argument."""
    vector = ir.VectorType(ir.FloatType(), len(signature.args[-1]))
    where = args[at], args[at + 1], context.get_constant(types.intp, 0)
    return _pointer(context, builder, signature.args[at], where, vector)
