"""SciPy's root finders."""

import warnings
from typing import Any

import numpy as np
import scipy.optimize

from wengert.capture import objects
from wengert.ir import ArrayType, Atom
from wengert.library.operands import atom, inexact_dtype
from wengert.library.tracer import Unsupported
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import static_size
from wengert.primitives.structure import Sum, broadcast, reshape
from wengert.solvers.callbacks import Argument, Callback
from wengert.solvers.calls import Call, solver, with_value
from wengert.solvers.implicit import in_place_of, root, stationary
from wengert.solvers.programs import DOUBLE, NUMBER, packed
from wengert.solvers.results import zeros

optimize: Any = scipy.optimize  # Its type stubs cannot follow arguments that are passed on by name.
_BRACKETING = ("bisect", "brenth", "brentq", "ridder", "toms748")


def zero_of(call: Call, f: Callback, x: Any, converged: Atom, **options: Any) -> Any:
    """SciPy's `x`, with the derivative of a zero of `f`."""
    given = f.program.types[0]

    def residual(x: Atom) -> Atom:
        value = el.convert(f.emit(reshape(el.convert(x, given.dtype), given.shape)), x.dtype)
        return reshape(value, x.shape)

    return with_value(x, root(x.atom, residual, converged, call.ev.mode.masked, **options))


def _bracket_tolerance(call: Call, a: Atom, b: Atom) -> Atom:
    width = el.absolute(el.stop_gradient(reshape(b, ()) - reshape(a, ())))
    return 10 * call.number("xtol", 0) + 1e-6 * width


def _report(root: Any) -> Any:
    return optimize.RootResults(root, 0, 0, 0, "method")


@solver(*(getattr(optimize, name) for name in _BRACKETING))
def _bracketing(call: Call) -> Any:
    call.take_args()
    is_python = call.function is not optimize.toms748
    f, zero = call.callback("f", Argument(NUMBER, is_python)), 0.0 if is_python else np.float64()
    tolerance = _bracket_tolerance(call, call.array("a", DOUBLE), call.array("b", DOUBLE))
    return _scalar_result(call, f, zero, tolerance=tolerance)


def _scalar_result(call: Call, f: Callback, zero: Any, **options: Any) -> Any:
    wants_report, call.given["full_output"] = call.option("full_output"), True
    x, report = call.run(lambda: (zero, _report(zero)))
    x = report["root"] = zero_of(call, f, x, report["converged"].atom, **options)
    return (x, report) if wants_report else x


def _iterated(
    call: Call, name: str, type: ArrayType, has_parts: bool = False
) -> tuple[Callback, Argument]:
    """A callback whose results are fed back to it, and so may widen the type of its argument."""
    function = call[name]
    while True:
        f = call.traced(function, Argument(type), has_parts=has_parts)
        shape = np.broadcast_shapes(zeros(type).shape, zeros(f.type).shape)
        if (wider := ArrayType(shape, np.result_type(type.dtype, f.type.dtype))) == type:
            call.replace(name, [f])
            return f, Argument(type)
        type = wider


def _start(call: Call, *dtypes: Any) -> ArrayType:
    x0 = call.array("x0")
    return ArrayType(x0.shape, np.result_type(inexact_dtype(x0.dtype), *dtypes))


@solver(optimize.newton)
def _newton(call: Call) -> Any:
    call.take_args(lambda args: objects.as_list(call.ev, args))
    is_array = static_size(call.array("x0").shape) > 1
    f, unknown = _iterated(call, "func", _start(call, *[DOUBLE] * is_array))
    for name in ("fprime", "fprime2"):
        call.optional_callback(name, unknown)
    zero = zeros(unknown.type)[()]
    options = {"tolerance": 10 * call.number("tol", 0) + 1e-6, "separable": True}
    if not is_array:
        return _scalar_result(call, f, zero, **options)
    wants_report, call.given["full_output"] = call.option("full_output"), True
    report = call.run(lambda: optimize.newton(np.negative, zero, np.sign, full_output=True))
    x = zero_of(call, f, report[0], report[1].atom, **options)
    return type(report)(x, *report[1:]) if wants_report else x


@solver(optimize.root_scalar)
def _root_scalar(call: Call) -> Any:
    call.take_args()
    method = call.option("method") or ("brentq" if call["bracket"] is not None else "newton")
    derivatives = [name for name in ("fprime", "fprime2") if call[name] is not None]
    has_parts = any(not call.has_function(name) and call.option(name) for name in derivatives)
    options: dict[str, Any] = {}
    if method.lower() in _BRACKETING:
        is_python = method.lower() != "toms748"
        unknown, zero = Argument(NUMBER, is_python), 0.0 if is_python else np.float64()
        f = call.callback("f", unknown, has_parts=has_parts)
        a, b = (atom(end, DOUBLE) for end in objects.as_list(call.ev, call["bracket"])[:2])
        options["tolerance"] = _bracket_tolerance(call, a, b)
    else:
        f, unknown = _iterated(call, "f", _start(call), has_parts)
        zero = zeros(unknown.type)[()]
    for name in derivatives:
        call.optional_callback(name, unknown)
    report = call.run(lambda: _report(zero))
    report["root"] = zero_of(call, f, report["root"], report["converged"].atom, **options)
    return report


@solver(optimize.fixed_point)
def _fixed_point(call: Call) -> Any:
    call.take_args(lambda args: objects.as_list(call.ev, args))
    f, unknown = _iterated(call, "func", _start(call))
    x0 = zeros(unknown.type)

    def residual(x: Atom) -> Atom:
        image = el.convert(f.emit(x), x.dtype)
        return x - (reshape(image, x.shape) if image.shape else broadcast(image, x.shape))

    x = call.run(lambda: optimize.fixed_point(lambda x: x / 2, x0, **call.options("method")))
    return with_value(x, root(x.atom, residual, el.TRUE, call.ev.mode.masked))


@solver(optimize.fsolve)
def _fsolve(call: Call) -> Any:
    call.take_args()
    n = static_size(call.array("x0").shape)
    unknown = Argument(ArrayType((n,), DOUBLE))
    f, jacobian = call.callback("func", unknown), call.optional_callback("fprime", unknown)
    if static_size(f.type.shape) != n or f.type.dtype.kind == "c":
        raise Unsupported("its callback does not return one real number for each unknown")
    if not call.option("full_output"):
        x, status = call.run(lambda: (np.zeros(n), 1), through=_fsolve_with_status)
        return zero_of(call, f, x, el.equal(status.atom, 1))
    fprime = (lambda x: np.eye(n)) if jacobian else None
    x, report, status, message = call.run(
        lambda: optimize.fsolve(np.positive, np.zeros(n), fprime=fprime, full_output=True)
    )
    x = zero_of(call, f, x, el.equal(status.atom, 1))
    report["fvec"] = _residual_at(f, x, report["fvec"])
    return x, report, status, message


def _fsolve_with_status(**keywords: Any) -> tuple[Any, int]:
    """`fsolve` tells of a failure by its status, or else by a warning. This does both."""
    x, _, status, message = optimize.fsolve(**keywords | {"full_output": True})
    if status not in range(1, 6):
        raise TypeError(message)
    if status != 1:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return x, status


def _residual_at(f: Callback, x: Any, value: Any) -> Any:
    exact = f.emit(reshape(x.atom, f.program.types[0].shape))
    return with_value(value, in_place_of(value.atom, exact))


@solver(optimize.root)
def _root(call: Call) -> Any:
    call.take_args()
    method, start = call.option("method").lower(), _start(call, DOUBLE)
    is_minpack = method in ("hybr", "lm")
    unknown = Argument(ArrayType((static_size(start.shape),), DOUBLE) if is_minpack else start)
    has_parts = is_minpack and not call.has_function("jac") and bool(call.option("jac"))
    f = call.callback("fun", unknown, has_parts=has_parts)
    has_jacobian = call.optional_callback("jac", unknown) or has_parts
    n, m = static_size(start.shape), static_size(f.type.shape)

    def rehearse() -> Any:
        matrix = np.eye(m, n)
        jac = (lambda x: matrix) if has_jacobian and is_minpack else None
        x0 = zeros(unknown.type)
        fun = (lambda x: matrix @ x) if is_minpack else np.positive
        return optimize.root(fun, x0, method=method, jac=jac)

    result = call.run(rehearse)
    x, converged = result["x"], atom(result["success"])
    if m == n:
        x = zero_of(call, f, x, converged)
    else:  # Levenberg-Marquardt takes more equations than unknowns, and minimises their squares.

        def cost(x: Atom) -> Atom:
            return Sum((0,))((value := packed(f.emit(x))) * value)

        x = with_value(x, stationary(x.atom, cost, converged, call.ev.mode.masked))
    result.update(x=x, fun=_residual_at(f, x, result["fun"]))
    return result
