"""The primitives behind SciPy's solvers, on problems that have closed forms."""

import numpy as np

from primitive_rows.row import DOUBLE, INEXACT, Operand, Row, array, extent, factors
from wengert.errors import TraceError
from wengert.ir import ArrayType, Const, Var
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import ZERO, flip, read_row
from wengert.primitives.structure import Sum, broadcast, full
from wengert.solvers.calls import Fetch
from wengert.solvers.implicit import in_place_of, root
from wengert.solvers.integrals import Integral
from wengert.solvers.programs import NUMBER, closed, vector
from wengert.solvers.solutions import Solution, Variation


def square_root(p):
    guess = el.stop_gradient(p)
    for _ in range(8):
        guess = (guess + el.stop_gradient(p) / guess) * 0.5
    return root(guess, lambda x: x * x - p, el.TRUE, masked=False)


def coupled_root(p):
    """The solution of `2 x + reversed(x) = p²`."""
    known = el.stop_gradient(p * p)
    guess = (2 * known - flip(known, 0)) / 3
    return root(guess, lambda x: 2 * x + flip(x, 0) - p * p, el.TRUE, masked=False)


def polynomial_integral(a, b, p):
    """The problem and the operands for `∫ t p³ dt`, which Gauss's rule gets exactly."""
    rate, lifted = closed([NUMBER, vector(2)], lambda t, _: broadcast(t, (2,)) * p * p * p, False)
    controls, nothing = Const([1e-12, 1e-12, 0, 0]), full((0,), 0, float)
    return Integral(rate, None), [a, b, controls, full((2,), 0, float), nothing, *lifted]


def solution(a, b, p):
    problem, operands = polynomial_integral(a, b, p)
    return read_row(Solution(problem)(*operands), ZERO)


def variation(p, v):
    problem, operands = polynomial_integral(Const(0.0), Const([2.0]), p)
    return read_row(Variation(problem, ((2,),))(*operands, v), ZERO)


def fetched(x, n):
    type = ArrayType((Var(n.type),), x.dtype)
    counting = Fetch("fetch", lambda n: [np.arange(n, dtype=x.dtype)], (type,), TraceError(""))
    return x * Sum((0,))(counting(n))


ROWS = [
    Row(
        "in_place_of",
        lambda x: in_place_of(el.stop_gradient(x * x), x * x),
        np.square,
        [[array()], [array(3)]],
        INEXACT,
    ),
    Row("root-separable", square_root, np.sqrt, [[factors(3)]], DOUBLE),
    Row(
        "root-coupled", coupled_root, lambda p: (2 * p**2 - p[::-1] ** 2) / 3, [[array(2)]], DOUBLE
    ),
    Row(
        "solution",
        solution,
        lambda a, b, p: (b**2 - a**2) / 2 * p**3,
        [[Operand((), -1, 0), factors(1), array(2)]],
        DOUBLE,
    ),
    Row("variation", variation, lambda p, v: 6 * p**2 * v, [[array(2), array(2)]], DOUBLE),
    Row("fetch", fetched, lambda x, n: x * np.arange(n).sum(), [[array(), extent(4)]], DOUBLE),
]
