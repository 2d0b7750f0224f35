"""Eight float32 values that a kernel handles as one.

numba leaves short loops scalar, and per-event work is made of short loops. Values from
:func:`load` and :func:`splat` take ``+``, ``-`` and ``*``, and compile to vector
instructions on any processor. Each lane is rounded as a scalar would be. These functions exist
only inside kernels, and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

LANES = 8

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


register_model(_LanesType)(_LanesModel)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    vector = _VECTOR if signature.args[0].dtype == types.float32 else _SHORTS
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _is_dense(array: Any) -> bool:
    kinds = types.float32, types.int16
    return isinstance(array, types.Array) and array.dtype in kinds and array.layout == "C"


def _load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args), align=2)
        return value if array.dtype == types.float32 else builder.sitofp(value, _VECTOR)

    return (_lanes(array, types.intp), emit) if _is_dense(array) else None


def _store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = args[2]
        if array.dtype == types.int16:
            stored = builder.fptosi(_call(builder, "rint", stored), _SHORTS)
        builder.store(stored, _address(context, builder, signature, args), align=2)
        return context.get_dummy_value()

    return (types.void(array, types.intp, _lanes), emit) if _is_dense(array) else None


def _total(_: Any, a: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (value,) = args
        for step in (4, 2, 1):
            partners = _INTEGERS([lane ^ step for lane in range(LANES)])
            value = builder.fadd(value, builder.shuffle_vector(value, value, partners))
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(_lanes), emit


def _splat(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))

    return _lanes(types.float32), emit


def _unary(build: Callable[..., Any]) -> Any:
    def typed(_: Any, a: Any) -> Any:
        return _lanes(_lanes), lambda context, builder, signature, args: build(builder, *args)

    return intrinsic(typed)


def _binary(build: Callable[..., Any]) -> Any:
    def typed(_: Any, a: Any, b: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda context, builder, signature, args: build(
            builder, *args
        )

    return intrinsic(typed)


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(args))
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}.v8f32"), args)


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "fmuladd", *args)

    return _lanes(_lanes, _lanes, _lanes), emit


load = intrinsic(_load)
"""``load(array, at)``: the values from a flat position in a C-ordered float32 or int16 array."""

store = intrinsic(_store)
"""``store(array, at, lanes)``: the reverse."""

splat = intrinsic(_splat)
"""``splat(number)``: the same value in every lane."""

multiply_add = intrinsic(_multiply_add)
"""``multiply_add(a, b, c)``: ``a * b + c``, in one step where the processor has one."""

total = intrinsic(_total)
"""``total(lanes)``: their sum, as a number."""

larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
sqrt = _unary(lambda builder, a: _call(builder, "sqrt", a))


def _each(value: float) -> Any:
    return _VECTOR([value] * LANES)


def _rough_log2(builder: Any, a: Any) -> Any:
    bits = builder.sitofp(builder.bitcast(a, _INTEGERS), _VECTOR)
    return _call(builder, "fmuladd", bits, _each(2.0**-23), _each(-127))


def _halved(builder: Any, times: Any) -> Any:
    times = builder.select(builder.fcmp_ordered("<", times, _each(40)), times, _each(40))
    whole = _call(builder, "rint", times)
    rest, series = builder.fsub(whole, times), _each(0)
    for power in reversed(range(6)):
        term = _each(math.log(2) ** power / math.factorial(power))
        series = _call(builder, "fmuladd", series, rest, term)
    exponent = builder.sub(_INTEGERS([127] * LANES), builder.fptosi(whole, _INTEGERS))
    scale = builder.bitcast(builder.shl(exponent, _INTEGERS([23] * LANES)), _VECTOR)
    return builder.fmul(series, scale)


rough_log2 = _unary(_rough_log2)
"""``log2`` of positive values: exact at powers of two, and straight between them."""

halved = _unary(_halved)
"""``halved(times)``: ``0.5 ** times``, for ``times`` from 0 up, and no less than ``0.5 ** 40``."""


def _give_operator(symbol: Callable[..., Any], build: Callable[..., Any]) -> None:
    apply = _binary(build)

    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if a == b == _lanes else None

    overload(symbol, strict=False)(choose)


_give_operator(operator.add, ir.IRBuilder.fadd)
_give_operator(operator.sub, ir.IRBuilder.fsub)
_give_operator(operator.mul, ir.IRBuilder.fmul)
