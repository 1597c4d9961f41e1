"""LLVM code that converts float16, on any processor and to the same bits.

Where a processor has no such instruction, as x86 without F16C, LLVM calls a helper that Numba does
not link. There the conversion is spelled out in integers.
"""

from typing import Any

from llvmlite import ir

_I16, _I32, _FLOAT = ir.IntType(16), ir.IntType(32), ir.FloatType()
_DROPPED = 13  # A float16's fraction has this many bits fewer than a float32's.
_REBIAS = (127 - 15) << 23
_INFINITY_16, _INFINITY_32 = 0x7C00, 0x7F80_0000
_QUIET_16, _QUIET_32 = 0x200, 0x40_0000


def extend(context: Any, builder: Any, bits: Any) -> Any:
    """Emit code that converts a float16's bits, or a vector of them, to float32."""
    word, single = _shaped_like(bits, _I32), _shaped_like(bits, _FLOAT)
    if _is_native(context):
        return builder.fpext(builder.bitcast(bits, _shaped_like(bits, ir.HalfType())), single)
    bits = builder.zext(bits, word)
    magnitude = builder.and_(bits, word(0x7FFF))
    shifted = builder.shl(magnitude, word(_DROPPED))
    subnormal = builder.fmul(builder.sitofp(magnitude, single), single(2.0**-24))
    result = _select_by_magnitude(
        builder,
        magnitude,
        {
            0: builder.bitcast(subnormal, word),
            0x400: builder.add(shifted, word(_REBIAS)),
            _INFINITY_16: word(_INFINITY_32),
            _INFINITY_16 + 1: builder.or_(shifted, word(_INFINITY_32 | _QUIET_32)),
        },
    )
    sign = builder.shl(builder.xor(bits, magnitude), word(16))
    return builder.bitcast(builder.or_(result, sign), single)


def truncate(context: Any, builder: Any, value: Any) -> Any:
    """Emit code that rounds a float32, or a vector of them, to float16 bits, with ties to even."""
    word, single, short = (_shaped_like(value, lane) for lane in (_I32, _FLOAT, _I16))
    if _is_native(context):
        return builder.bitcast(builder.fptrunc(value, _shaped_like(value, ir.HalfType())), short)
    bits = builder.bitcast(value, word)
    magnitude = builder.and_(bits, word(0x7FFF_FFFF))
    kept = builder.lshr(magnitude, word(_DROPPED))
    rounded = builder.add(
        builder.add(magnitude, word(0xFFF - _REBIAS)), builder.and_(kept, word(1))
    )
    # Beside 0.5 a float32 steps by 2**-24, as a subnormal float16 does, so the sum rounds it.
    subnormal = builder.fadd(builder.bitcast(magnitude, single), single(0.5))
    result = _select_by_magnitude(
        builder,
        magnitude,
        {
            0: builder.and_(builder.bitcast(subnormal, word), word(0x7FF)),
            _REBIAS + (0x400 << _DROPPED): builder.lshr(rounded, word(_DROPPED)),
            _REBIAS + (_INFINITY_16 << _DROPPED): word(_INFINITY_16),
            _INFINITY_32 + 1: builder.or_(builder.and_(kept, word(0x7FFF)), word(_QUIET_16)),
        },
    )
    sign = builder.lshr(builder.xor(bits, magnitude), word(16))
    return builder.trunc(builder.or_(result, sign), short)


def _is_native(context: Any) -> bool:
    triple, _, features = context.codegen().magic_tuple()
    return triple.startswith(("aarch64", "arm64")) or {"+avx", "+f16c"} <= set(features.split(","))


def _shaped_like(value: Any, lane: Any) -> Any:
    """Return the type `lane`, or a vector of it if `value` is a vector."""
    return ir.VectorType(lane, value.type.count) if isinstance(value.type, ir.VectorType) else lane


def _select_by_magnitude(builder: Any, magnitude: Any, ranges: dict[int, Any]) -> Any:
    """Emit code that selects the value of the last range that starts at or below `magnitude`."""
    (_, result), *rest = ranges.items()
    for start, value in rest:
        reached = builder.icmp_signed(">=", magnitude, magnitude.type(start))
        result = builder.select(reached, value, result)
    return result
