"""Eight float32 values that a kernel handles as one.

numba leaves short loops scalar, and per-event work is made of short loops. Values from
:func:`load` and :func:`splat` take ``+``, ``-``, ``*`` and ``/``, and compile to vector
instructions on any processor. Each lane is rounded as a scalar would be. These functions exist
only inside kernels, and check no bounds.
"""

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
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _is_dense(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_lanes(array, types.intp), emit) if _is_dense(array) else None


def _store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return (types.void(array, types.intp, _lanes), emit) if _is_dense(array) else None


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
"""``load(array, at)``: the values from a flat position in a C-ordered float32 array."""

store = intrinsic(_store)
"""``store(array, at, lanes)``: the reverse."""

splat = intrinsic(_splat)
"""``splat(number)``: the same value in every lane."""

multiply_add = intrinsic(_multiply_add)
"""``multiply_add(a, b, c)``: ``a * b + c``, in one step where the processor has one."""

sqrt = _unary(lambda builder, a: _call(builder, "sqrt", a))


def _give_operator(symbol: Callable[..., Any], build: Callable[..., Any]) -> None:
    apply = _binary(build)

    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if a == b == _lanes else None

    overload(symbol, strict=False)(choose)


_give_operator(operator.add, ir.IRBuilder.fadd)
_give_operator(operator.sub, ir.IRBuilder.fsub)
_give_operator(operator.mul, ir.IRBuilder.fmul)
_give_operator(operator.truediv, ir.IRBuilder.fdiv)
