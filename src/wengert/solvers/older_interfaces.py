"""The minimisers and root finders of `scipy.optimize` that return plain arrays and tuples."""

from typing import Any

import numpy as np
import scipy.optimize

from wengert.ir import ArrayType, Atom
from wengert.library.operands import atom
from wengert.library.registry import interpreted
from wengert.library.tracer import Unsupported
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import static_size
from wengert.primitives.structure import Sum, reshape
from wengert.solvers.callbacks import Argument
from wengert.solvers.calls import Call, solver
from wengert.solvers.minima import follows, minimum, number, unknown_of
from wengert.solvers.programs import DOUBLE, NUMBER, packed
from wengert.solvers.results import zeros
from wengert.solvers.roots import zero_of

optimize: Any = scipy.optimize  # Its type stubs cannot follow arguments that are passed on by name.
_STEP = np.finfo(float).eps ** 0.5
_QUASI_NEWTON = (
    "anderson", "broyden1", "broyden2", "diagbroyden", "excitingmixing", "linearmixing",
    "newton_krylov",
)  # fmt: skip


def _with_report(call: Call, found: Any, objective: Any, bounds: Any = None) -> Any:
    """With `full_output`, the least value comes second, and the rest describes the search."""
    if not isinstance(found, tuple):
        return minimum(call, found, objective, el.TRUE, bounds)
    x = minimum(call, found[0], objective, el.TRUE, bounds)
    return x, follows(found[1], objective(packed(x.atom))), *found[2:]


@solver(optimize.fmin, optimize.fmin_bfgs, optimize.fmin_cg, optimize.fmin_powell)
def _fmin(call: Call) -> Any:
    if call.option("retall"):
        raise Unsupported("it is asked for each of its steps")
    call.take_args()
    unknown = unknown_of(call)
    f = call.callback("f" if "f" in call.defaults else "func", unknown)
    call.optional_callback("fprime", unknown)
    start, options = zeros(unknown.type) + 0.01, call.options("full_output")
    found = call.run(lambda: call.function(lambda x: x @ x, start, disp=False, **options))
    return _with_report(call, found, lambda x: number(f.emit(x)))


@solver(optimize.brent, optimize.fminbound, optimize.golden)
def _fmin_scalar(call: Call) -> Any:
    call.take_args()
    f, options = call.callback("func", Argument(NUMBER)), call.options("full_output")
    ends = [name for name in ("x1", "x2") if name in call.defaults]
    bounds = [reshape(call.array(name, DOUBLE), ()) for name in ends] or None
    options |= dict(zip(ends, (-1.0, 1.0)))
    found = call.run(lambda: call.function(lambda x: (x - 0.3) ** 2, **options))
    return _with_report(call, found, lambda x: number(f.emit(reshape(x, ()))), bounds)


@solver(optimize.leastsq)
def _leastsq(call: Call) -> Any:
    call.take_args()
    unknown = unknown_of(call)
    f = call.callback("func", unknown)
    call.optional_callback("Dfun", unknown)
    m, options = static_size(f.type.shape), call.options("full_output")
    start = zeros(unknown.type) + 1
    x, *report = call.run(lambda: optimize.leastsq(lambda x: np.resize(x, m), start, **options))

    def cost(x: Atom) -> Atom:
        return Sum((0,))((misfit := packed(f.emit(x))) * misfit)

    x = minimum(call, x, cost, atom((report[-1] >= 1) & (report[-1] <= 4)), None)
    if len(report) > 1:
        report[1]["fvec"] = follows(report[1]["fvec"], f.emit(x.atom))
    return x, *report


@solver(*(getattr(optimize, name) for name in _QUASI_NEWTON))
def _quasi_newton(call: Call) -> Any:
    """They raise an error unless they converge."""
    start = call.array("xin")
    if start.is_complex:
        raise Unsupported("the unknowns are complex")
    unknown = Argument(ArrayType(start.shape, DOUBLE))
    f = call.callback("F", unknown)
    return zero_of(call, f, call.run(lambda: zeros(unknown.type)), el.TRUE)


@interpreted(optimize.approx_fprime)
def _approx_fprime(xk: Any, f: Any, epsilon: Any = _STEP, *args: Any) -> Any:
    """Differences are a formula like any other. A step that rounds to 0 is made relative."""
    x = np.atleast_1d(np.asarray(xk, float))
    value = np.atleast_1d(f(x.copy(), *args))
    relative = _STEP * np.where(x < 0, -1, 1) * np.maximum(1, abs(x))
    ahead = x + np.where((x + epsilon) - x == 0, relative, epsilon)
    rows = np.zeros((len(x), len(value)), np.result_type(value, x))
    for k in range(len(x)):
        moved = x.copy()
        moved[k] = ahead[k]
        rows[k] = (f(moved, *args) - value) / (ahead[k] - x[k])
    return rows[:, 0] if len(value) == 1 else rows.T
