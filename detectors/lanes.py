"""A row of float32 values that a kernel handles as one.

numba leaves short loops scalar, and per-event work is made of short loops. Lanes take ``+``,
``-``, ``*`` and ``/``, with each other or with a number, and compile to vector instructions on
any processor. Each lane is rounded as a scalar would be. These functions exist only inside
kernels, and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function, unpack_tuple
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES, WIDE = 8, 64

_FLOAT, _INT, _SHORT = ir.FloatType(), ir.IntType(32), ir.IntType(16)
_LINE_BYTES = 64


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Lanes({width})")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.width))


register_model(_Lanes)(_Model)


def _like(vector: Any, element: Any) -> Any:
    return ir.VectorType(element, vector.type.count)


def _each(vector: Any, value: float) -> Any:
    return vector.type([value] * vector.type.count)


def _call(builder: Any, name: str, *args: Any, gives: Any = None) -> Any:
    kind = ir.FunctionType(gives or args[0].type, [each.type for each in args])
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


def _math(builder: Any, name: str, *args: Any) -> Any:
    return _call(builder, f"{name}.v{args[0].type.count}f32", *args)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, width: int) -> Any:
    vector = ir.VectorType(_FLOAT if kind.dtype == types.float32 else _SHORT, width)
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


def _is_dense(array: Any) -> bool:
    kinds = types.float32, types.int16
    return isinstance(array, types.Array) and array.dtype in kinds and array.layout == "C"


def _load(_: Any, array: Any, at: Any, width: Any = LANES) -> Any:
    count = getattr(width, "literal_value", width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, array, args[0], args[1], count), align=2)
        return (
            value if array.dtype == types.float32 else builder.sitofp(value, _like(value, _FLOAT))
        )

    if not (_is_dense(array) and isinstance(count, int)):
        return None
    return _Lanes(count)(array, types.intp, types.literal(count) if count is width else width), emit


def _store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        into, place, value = args
        if array.dtype == types.int16:
            value = builder.fptosi(_math(builder, "rint", value), _like(value, _SHORT))
        builder.store(value, _address(context, builder, array, into, place, lanes.width), align=2)
        return context.get_dummy_value()

    return (types.void(array, types.intp, lanes), emit) if _is_dense(array) else None


def _pack(_: Any, numbers: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_FLOAT, len(numbers))(ir.Undefined)
        for lane, value in enumerate(unpack_tuple(builder, args[0])):
            value = context.cast(builder, value, numbers[lane], types.float32)
            vector = builder.insert_element(vector, value, _INT(lane))
        return vector

    return _Lanes(len(numbers))(numbers), emit


def _signs(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_set = builder.bitcast(args[0], ir.VectorType(ir.IntType(1), WIDE))
        ones, minus_ones = (ir.VectorType(_FLOAT, WIDE)([each] * WIDE) for each in (1, -1))
        return builder.select(is_set, ones, minus_ones)

    return _Lanes(WIDE)(types.uint64), emit


def _folding(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (value,) = args
        while half := value.type.count // 2:
            masks = (ir.VectorType(_INT, half)([*range(at, at + half)]) for at in (0, half))
            value = combine(builder, *(builder.shuffle_vector(value, value, m) for m in masks))
        return builder.extract_element(value, _INT(0))

    return intrinsic(lambda _, lanes: (types.float32(lanes), emit))


def _dot(_: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (
            builder.load(_address(context, builder, kind, array, at, WIDE), align=2)
            for kind, array, at in ((left, *args[:2]), (right, *args[2:]))
        )
        products = builder.mul(builder.sext(a, _like(a, _INT)), builder.sext(b, _like(b, _INT)))
        return _call(builder, f"vector.reduce.add.v{WIDE}i32", products, gives=_INT)

    return types.int32(left, types.intp, right, types.intp), emit


def _prefetch(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        start = builder.bitcast(first, ir.IntType(8).as_pointer())
        for past in range(
            0, context.get_abi_sizeof(context.get_data_type(array.dtype)), _LINE_BYTES
        ):
            line = builder.gep(start, [_INT(past)])
            _call(builder, "prefetch.p0", line, _INT(0), _INT(3), _INT(1), gives=ir.VoidType())
        return context.get_dummy_value()

    return types.void(array, types.intp), emit


def _signature(*operands: Any) -> Any:
    """Lanes of one width, among which a number stands for the same value in every lane."""
    widths = {each for each in operands if isinstance(each, _Lanes)}
    kinds = (each if each in widths else types.float32 for each in operands)
    return next(iter(widths))(*kinds) if len(widths) == 1 else None


def _emitter(build: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)

        def spread(value: Any) -> Any:
            first = builder.insert_element(vector(ir.Undefined), value, _INT(0))
            return builder.shuffle_vector(first, first, _like(first, _INT)(None))

        return build(builder, *(each if each.type == vector else spread(each) for each in args))

    return emit


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _math(builder, "fmuladd", a, b, c)


def _rough_log2(builder: Any, a: Any) -> Any:
    bits = builder.sitofp(builder.bitcast(a, _like(a, _INT)), a.type)
    return _multiply_add(builder, bits, _each(a, 2.0**-23), _each(a, -127))


def _halved(builder: Any, times: Any) -> Any:
    most = _each(times, 40)
    times = builder.select(builder.fcmp_ordered("<", times, most), times, most)
    whole = _math(builder, "rint", times)
    rest, series = builder.fsub(whole, times), _each(times, math.log(2) ** 5 / 120)
    for power in reversed(range(5)):
        term = _each(times, math.log(2) ** power / math.factorial(power))
        series = _multiply_add(builder, series, rest, term)
    whole = builder.fptosi(whole, _like(times, _INT))
    scale = builder.shl(builder.sub(_each(whole, 127), whole), _each(whole, 23))
    return builder.fmul(series, builder.bitcast(scale, times.type))


def _unary(build: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a: (_signature(a), _emitter(build)))


load = intrinsic(prefer_literal=True)(_load)
"""``load(array, at, width=8)``: values from a flat place in a C-ordered float32 or int16 array."""

store = intrinsic(_store)
"""``store(array, at, lanes)``: the reverse."""

pack = intrinsic(_pack)
"""``pack(numbers)``: a lane for each of a tuple."""

signs = intrinsic(_signs)
"""``signs(key)``: its 64 bits, each as 1 or -1."""

total, highest = _folding(ir.IRBuilder.fadd), _folding(_larger)
"""``total(lanes)``: their sum, as a number. ``highest`` gives the largest."""

dot = intrinsic(_dot)
"""``dot(left, at, right, at)``: the exact product of two runs of 64 int16, if it fits an int32."""

prefetch = intrinsic(_prefetch)
"""``prefetch(array, at)``: start to fetch the item at a flat position. Any position is safe."""

multiply_add = intrinsic(lambda _, a, b, c: (_signature(a, b, c), _emitter(_multiply_add)))
"""``multiply_add(a, b, c)``: ``a * b + c``, in one step where the processor has one."""

larger = intrinsic(lambda _, a, b: (_signature(a, b), _emitter(_larger)))
sqrt = _unary(lambda builder, a: _math(builder, "sqrt", a))

rough_log2 = _unary(_rough_log2)
"""``log2`` of positive values: exact at powers of two, and straight between them."""

halved = _unary(_halved)
"""``halved(times)``: ``0.5 ** times``, for ``times`` from -100 up. It stops at ``0.5 ** 40``."""


def _give_operator(symbol: Callable[..., Any], build: Callable[..., Any]) -> None:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Any, _: Any) -> Any:
            return _signature(*operands)

    infer_global(symbol)(Typing)
    for kinds in [*product((_Lanes, types.float32), repeat=2)][:-1]:
        lower_builtin(symbol, *kinds)(_emitter(build))


_give_operator(operator.add, ir.IRBuilder.fadd)
_give_operator(operator.sub, ir.IRBuilder.fsub)
_give_operator(operator.mul, ir.IRBuilder.fmul)
_give_operator(operator.truediv, ir.IRBuilder.fdiv)
