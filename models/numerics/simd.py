"""Vector arithmetic that the compiler does not find by itself: on short rows, and `exp` and `log1p` as series.

Inside a kernel, `load` gives `Lanes`, which take `+ - * /` with each other and with numbers, and `store` puts them
back. No lane affects another, so results do not depend on `WIDTH`.
"""

import math
import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from models.numerics.jit import scalar

# Two of the processor's registers, in single precision.
WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16

_INT = ir.IntType(32)
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(11, -1, -1)])
_ATANH_SERIES = np.array([1 / power for power in range(25, 0, -2)])


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _InRegisters(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """From `array[index]` on. Lanes past the end of the row are 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, is_whole, mask = _place(context, builder, signature, arguments)
        zeros = address.type.pointee(None)
        lanes = cgutils.alloca_once_value(builder, zeros)
        with builder.if_else(is_whole, likely=True) as (whole, partial):
            with whole:
                builder.store(builder.load(address, align=1), lanes)
            with partial:
                builder.store(_masked(builder, "load", zeros.type, [address, _INT(1), mask, zeros]), lanes)
        return builder.load(lanes)

    return (Lanes(array.dtype)(array, index), emit) if array.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """From `array[index]` on. Lanes past the end of the row are dropped."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, is_whole, mask = _place(context, builder, signature, arguments)
        with builder.if_else(is_whole, likely=True) as (whole, partial):
            with whole:
                builder.store(arguments[2], address, align=1)
            with partial:
                _masked(builder, "store", ir.VoidType(), [arguments[2], address, _INT(1), mask])

    return (types.none(array, index, lanes), emit) if array.layout == "C" and array.dtype == lanes.dtype else None


def _place(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The first lane's address, whether the row holds all lanes, and which ones it holds."""
    kind, index = signature.args[0], cgutils.unpack_tuple(builder, arguments[1])
    array = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    left = builder.trunc(builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1]), _INT)
    mask = builder.icmp_signed("<", ir.VectorType(_INT, WIDTH)(list(range(WIDTH))), _repeated(builder, left))
    address = builder.bitcast(first, context.get_value_type(Lanes(kind.dtype)).as_pointer())
    return address, builder.icmp_signed(">=", left, _INT(WIDTH)), mask


def _masked(builder: Any, action: str, result: Any, arguments: list[Any]) -> Any:
    element = (result if action == "load" else arguments[0].type).element
    name = f"llvm.masked.{action}.v{WIDTH}{element.intrinsic_name}.p0"
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def _repeated(builder: Any, number: Any) -> Any:
    lanes = builder.insert_element(ir.VectorType(number.type, WIDTH)(None), number, _INT(0))
    return builder.shuffle_vector(lanes, lanes, ir.VectorType(_INT, WIDTH)(None))


def _define(operation: Callable[..., Any], instruction: Callable[[Any, Any, Any], Any]) -> None:
    """A number beside lanes takes their precision."""

    def result_type(first: Any, second: Any) -> Any:
        return next((kind for kind in (first, second) if isinstance(kind, Lanes)), None)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = signature.return_type
        first, second = (
            value if kind == lanes else _repeated(builder, context.cast(builder, value, kind, lanes.dtype))
            for value, kind in zip(arguments, signature.args, strict=True)
        )
        return instruction(builder, first, second)

    type_callable(operation)(lambda _: result_type)
    for kinds in product((Lanes, types.Number), repeat=2):
        if Lanes in kinds:
            lower_builtin(operation, *kinds)(emit)


def at_most(lanes: Any, limit: float) -> Any:
    return min(lanes, limit)


def at_least(lanes: Any, limit: float) -> Any:
    return max(lanes, limit)


_FUSED = ("contract",)
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(at_most, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
_define(at_least, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@scalar
def exp(u: float) -> float:
    """To 13 digits, for |u| up to 700. A call to the C library would keep its loop scalar."""
    u = min(max(u, -700.0), 700.0)
    twos = np.floor(u / math.log(2) + 0.5)
    rest, series = u - twos * math.log(2), 0.0
    for term in range(len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[term]
    return float(series * np.int64((np.int64(twos) + 1023) << 52).view(np.float64))


@scalar
def log1p(small: float) -> float:
    """To 13 digits, from 0 to 1."""
    ratio, series = small / (2 + small), 0.0
    for term in range(len(_ATANH_SERIES)):
        series = series * (ratio * ratio) + _ATANH_SERIES[term]
    return 2 * ratio * series
