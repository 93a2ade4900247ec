"""Elementary functions of floating-point values, scalar or vector."""

from collections.abc import Callable

from wengert.backends.native.code import Value


def libm(name: str, *operands: Value) -> Value:
    """The C library's function, called for one lane at a time."""
    first, *_ = values = operands[0].code.unify(*operands)
    name += "f" if first.dtype.itemsize == 4 else ""
    result = first
    for k in range(first.width):
        lane = first.code.call(name, first.dtype, 1, *(x.lane(k) for x in values))
        result = result.with_lane(k, lane)
    return result


def _from_libm(name: str) -> Callable[..., Value]:
    return lambda *operands: libm(name, *operands)


exp, expm1, log, log1p = map(_from_libm, ("exp", "expm1", "log", "log1p"))
sin, cos, tanh, power, hypot = map(_from_libm, ("sin", "cos", "tanh", "pow", "hypot"))
