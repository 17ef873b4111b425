"""SIMD for numba kernels: a vector of float32 as one value, with arithmetic on all of its lanes at once.

Left to itself, numba neither keeps sums in vector registers nor vectorises a bilinear read. This is portable LLVM IR,
without fast-math, so every processor runs it with its own instructions. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 16
_INT, _LONG = ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_lanes = _Lanes()


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, numba.float32), _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _lanewise(function: Any, emit: Callable[..., Any]) -> None:
    """Teach numba `function` of lanes. A number among the arguments stands for itself in every lane."""

    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, _keywords: Any) -> Any:
            return _lanes(*arguments) if _lanes in arguments else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_as_lanes(context, builder, *each) for each in zip(values, signature.args, strict=True)))

    infer_global(function)(Typing)
    for kinds in ((_Lanes,), (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *kinds)(lower)


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), values)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _lanewise(_function, getattr(ir.IRBuilder, _instruction))
_lanewise(operator.neg, ir.IRBuilder.fneg)
_lanewise(abs, lambda builder, value: _call(builder, "fabs", value))


def _of_lanes(emit: Callable[..., Any], result: Any, *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return emit(builder, *(_as_lanes(context, builder, *each) for each in zip(values, kinds, strict=True)))

    return result(*kinds), generate


@intrinsic
def broadcast(_context: Any, number: Any) -> Any:
    """Repeat a number in every lane."""
    return _of_lanes(lambda _builder, value: value, _lanes, number)


@intrinsic
def sqrt(_context: Any, value: Any) -> Any:
    """Take the square root of each lane."""
    return _of_lanes(lambda builder, own: _call(builder, "sqrt", own), _lanes, value)


@intrinsic
def maximum(_context: Any, first: Any, second: Any) -> Any:
    """Take the greater of the two in each lane, or `second` where either is NaN."""
    return _of_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), _lanes, first, second)


@intrinsic
def minimum(_context: Any, first: Any, second: Any) -> Any:
    """Take the lesser of the two in each lane, or `second` where either is NaN."""
    return _of_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), _lanes, first, second)


@intrinsic
def at_least_mask(_context: Any, first: Any, second: Any) -> Any:
    """Return an integer with a bit set for each lane in which `first` is at least `second`."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(LANES)), _LONG)

    return _of_lanes(emit, numba.int64, first, second)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, pointee: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [at]), pointee.as_pointer())


def _holds(array: Any, dtype: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == dtype and array.layout == "C"


@intrinsic
def load(_context: Any, array: Any, _at: Any) -> Any:
    """Read `array.flat[at : at + LANES]`."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], _FLOATS), align=4)

    return (_lanes(array, numba.int64), generate) if _holds(array, numba.float32) else None


@intrinsic
def store(_context: Any, array: Any, _at: Any, _value: Any) -> Any:
    """Write `array.flat[at : at + LANES]`."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], _FLOATS), align=4)

    return (numba.void(array, numba.int64, _lanes), generate) if _holds(array, numba.float32) else None


@intrinsic
def bilinear(_context: Any, pixels: Any, planes: Any, _x: Any, _y: Any) -> Any:
    """Interpolate a sample for each lane. `planes` is (2, LANES): each plane's start in `pixels`, and its width.

    It reads the pixels to the right and below even where they get no weight, so those must exist and be finite.
    """

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        starts, widths = (
            builder.load(_address(context, builder, planes, values[1], _INT(at), _INTS), align=4) for at in (0, LANES)
        )
        left, top = (builder.fptosi(value, _INTS) for value in values[2:])
        across, down = (builder.fsub(values[at], builder.sitofp(whole, _FLOATS)) for at, whole in ((2, left), (3, top)))

        def between(first: Any, second: Any, share: Any) -> Any:
            return builder.fadd(first, builder.fmul(share, builder.fsub(second, first)))

        def along_row(pairs: Any) -> Any:
            both = builder.bitcast(pairs, ir.VectorType(ir.FloatType(), 2 * LANES))
            own, beside = (builder.shuffle_vector(both, both, _INTS(list(range(at, 2 * LANES, 2)))) for at in (0, 1))
            return between(own, beside, across)

        places = builder.add(builder.add(starts, left), builder.mul(top, widths))
        rows = [ir.VectorType(ir.DoubleType(), LANES)(None)] * 2  # a double is two neighbours in one load
        for lane in range(LANES):
            upper = builder.zext(builder.extract_element(places, _INT(lane)), _LONG)
            width = builder.zext(
                builder.load(_address(context, builder, planes, values[1], _INT(LANES + lane), _INT)), _LONG
            )
            for row, at in enumerate((upper, builder.add(upper, width))):
                pair = builder.load(_address(context, builder, pixels, values[0], at, ir.DoubleType()), align=4)
                rows[row] = builder.insert_element(rows[row], pair, _INT(lane))
        return between(along_row(rows[0]), along_row(rows[1]), down)

    fits = _holds(pixels, numba.float32) and _holds(planes, numba.int32)
    return (_lanes(pixels, planes, _lanes, _lanes), generate) if fits else None
