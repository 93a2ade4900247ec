"""Elementary functions of float32 and float64 values, for all the lanes of a vector at once.

Each is within 2 ulp, with or without fused multiply-add, and has C's results at zeros, infinities
and NaNs. A lane's result does not depend on its neighbours. A scalar's may differ in the last bit.
"""

from wengert.backends.native.vector_math.exponentials import cosh, exp, exp2, expm1, sinh, tanh
from wengert.backends.native.vector_math.logarithms import log, log1p, log2, log10, power
from wengert.backends.native.vector_math.routines import libm
from wengert.backends.native.vector_math.trigonometry import arctan, cos, hypot, sin

__all__ = [
    "arctan", "cos", "cosh", "exp", "exp2", "expm1", "hypot", "libm", "log", "log1p", "log2",
    "log10", "power", "sin", "sinh", "tanh",
]  # fmt: skip
