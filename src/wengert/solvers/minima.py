"""Minimisers and fits as inner problems, differentiated by their stationarity conditions."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.optimize

from wengert.capture import conversions, kinds, objects
from wengert.errors import TraceError
from wengert.ir import Atom
from wengert.library.operands import atom, broadcast_to
from wengert.library.tracer import Unsupported
from wengert.library.values import new_array
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.buffers import static_size
from wengert.primitives.effects import Opaque
from wengert.primitives.solves import solve
from wengert.primitives.structure import Sum, full, reshape
from wengert.primitives.triangles import diagonal, identity_like
from wengert.solvers.callbacks import Argument, trace
from wengert.solvers.calls import Call, solver, with_value
from wengert.solvers.constraints import Constraint, constrained, traced_constraints
from wengert.solvers.implicit import SETTLED, gradient, in_place_of, root
from wengert.solvers.programs import DOUBLE, NUMBER, Emitter, packed, push, vector

optimize: Any = scipy.optimize  # Its type stubs cannot follow arguments that are passed on by name.
Bounds = Sequence[Atom] | None

_LOSSES: dict[str, Callable[[Atom], Atom]] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (tr.sqrt(1 + z) - 1),
    "huber": lambda z: el.select(z <= 1, z, 2 * tr.sqrt(el.select(z <= 1, 1, z)) - 1),
    "cauchy": tr.log1p,
    "arctan": tr.arctan,
}


def minimum(
    call: Call,
    x: Any,
    objective: Emitter,
    converged: Atom,
    bounds: Bounds,
    constraints: Sequence[Constraint] = (),
) -> Any:
    """SciPy's `x`, at which each entry of the gradient is zero or else presses on a bound."""
    point, masked = packed(x.atom), call.ev.mode.masked
    try:
        if constraints:
            found = constrained(point, objective, constraints, bounds, converged, masked)
        else:
            found = _stationary(point, objective, converged, bounds, masked)
    except TraceError as refusal:  # The objective has no gradient, which may never matter.
        found = Opaque("minimum", lambda x: (x,), (x.atom.type,), refusal)(x.atom)
    return with_value(x, reshape(el.convert(found, x.dtype), x.shape))


def _stationary(
    point: Atom, objective: Emitter, converged: Atom, bounds: Bounds, masked: bool
) -> Atom:
    def slope(x: Atom) -> Atom:
        return gradient(objective, masked, x)

    def residual(x: Atom) -> Atom:
        return slope(x) if bounds is None else el.select(is_held, x - nearest, slope(x))

    if bounds is not None:
        # An interior method stops short of a bound. It is active if a Newton step would cross it.
        low, high = (broadcast_to(el.convert(b, DOUBLE), point.shape) for b in bounds)
        here, n = el.stop_gradient(point), static_size(point.shape)
        value, hessian = push(slope, [here], {0: identity_like(full((n, n), 0, DOUBLE))}, n, masked)
        target = here - value / el.absolute(diagonal(hessian))
        is_held, nearest = (target < low) | (target > high), el.select(target < low, low, high)
        nearest = el.select(is_held, nearest, 0)
    return root(point, residual, converged, masked, exact=SETTLED)


def follows(value: Any, exact: Atom) -> Any:
    return with_value(value, in_place_of(value.atom, exact))


def _bounds(call: Call, are_pairs: bool = False) -> Bounds:
    """The lower and the upper ones, from an object, from a pair, or from a pair for each entry."""
    ev, given = call.ev, call.given.get("bounds")
    if given is None:
        return None
    if issubclass(kinds.type_of(given), optimize.Bounds):
        sides = [ev.field(given, "lb"), ev.field(given, "ub")]
    elif are_pairs:
        pairs = [objects.as_list(ev, pair) for pair in objects.as_list(ev, given)]
        sides = [
            [far if pair[k] is None else pair[k] for pair in pairs]
            for k, far in enumerate([-np.inf, np.inf])
        ]
    else:
        sides = objects.as_list(ev, given)
    return [atom(conversions.for_numpy(ev, side), DOUBLE) for side in sides]


def unknown_of(call: Call) -> Argument:
    return Argument(vector(static_size(call.array("x0").shape)))


def number(value: Atom) -> Atom:
    return reshape(el.convert(value, DOUBLE), ())


@solver(optimize.minimize)
def _minimize(call: Call) -> Any:
    if call.has_function("method"):
        raise Unsupported("custom methods are not supported")
    is_constrained = bool(call.ev.call(bool, [call["constraints"]]))
    method = (call.option("method") or "slsqp" * is_constrained).lower()
    if is_constrained and method != "slsqp":
        raise Unsupported("constraints are supported only with SLSQP")
    if method == "trust-constr":
        raise Unsupported("trust-constr is not supported")
    call.take_args()
    unknown = unknown_of(call)
    f = call.callback("fun", unknown, has_parts=call["jac"] is True)
    jac = call.optional_callback("jac", unknown) or call["jac"] is True
    hess = call.matrix_callback("hess", unknown)
    hessp = call.optional_callback("hessp", unknown, unknown)
    n, bounds = static_size(unknown.type.shape), _bounds(call, are_pairs=True)
    constraints = traced_constraints(call, unknown) if is_constrained else []
    margins = np.ones(sum(static_size(c.type.shape) for _, c in constraints))

    def rehearse() -> Any:
        return optimize.minimize(
            lambda x: x @ x / 2,
            np.full(n, 1e-2),
            jac=np.positive if jac else None,
            hess=(lambda x: np.eye(n)) if hess else None,
            hessp=(lambda x, v: v) if hessp else None,
            bounds=[(-1, 1)] * n if bounds else None,
            method=method or None,
            constraints={"type": "ineq", "fun": lambda x: margins} if constraints else (),
        )

    result = call.run(rehearse)
    converged = atom(result["success"])
    x = minimum(call, result["x"], lambda x: number(f.emit(x)), converged, bounds, constraints)
    result.update(x=x, fun=follows(result["fun"], f.emit(x.atom)))
    return result


@solver(optimize.minimize_scalar)
def _minimize_scalar(call: Call) -> Any:
    if call.has_function("method"):
        raise Unsupported("custom methods are not supported")
    call.take_args()
    f, bounds = call.callback("fun", Argument(NUMBER)), _bounds(call)
    options = {"bounds": (-1, 1) if bounds else None, **call.options("method")}
    result = call.run(lambda: optimize.minimize_scalar(lambda x: (x - 0.3) ** 2, **options))

    def objective(x: Atom) -> Atom:
        return number(f.emit(reshape(x, ())))

    x = minimum(call, result["x"], objective, atom(result["success"]), bounds)
    result.update(x=x, fun=follows(result["fun"], objective(x.atom)))
    return result


def _cost(call: Call, residuals: Emitter) -> Emitter:
    if call.has_function("loss"):
        raise Unsupported("a loss must be given by name")
    loss = _LOSSES[call.option("loss") or "linear"]
    scale = atom(1.0 if call["f_scale"] is None else call["f_scale"], DOUBLE)

    def cost(x: Atom) -> Atom:
        values = packed(residuals(x))
        scaled = values / broadcast_to(scale, values.shape)
        return Sum((0,))(loss(scaled * scaled)) * (scale * scale / 2)

    return cost


@solver(optimize.least_squares)
def _least_squares(call: Call) -> Any:
    ev, unknown = call.ev, unknown_of(call)
    call.take_args(lambda args: objects.as_list(ev, args))
    if (keywords := call.given.pop("kwargs", None)) is not None:
        call.keywords = dict(ev.heap.contents(keywords))
    f = call.callback("fun", unknown)
    call.matrix_callback("jac", unknown)
    if call["jac"] == "cs" or call["jac_sparsity"] is not None:
        raise Unsupported("complex steps and sparse Jacobians are not supported")
    cost, (n, m) = _cost(call, f.emit), (static_size(t.shape) for t in (unknown.type, f.type))
    result = call.run(
        lambda: optimize.least_squares(
            lambda x: np.resize(x, m), np.zeros(n), **call.options("method")
        )
    )
    x = minimum(call, result["x"], cost, atom(result["success"]), _bounds(call))
    fun = follows(result["fun"], f.emit(x.atom))
    result.update(x=x, fun=fun, cost=follows(result["cost"], cost(x.atom)))
    return result


@solver(optimize.curve_fit)
def _curve_fit(call: Call) -> Any:
    ev, model = call.ev, call["f"]
    if call.option("full_output") or call["nan_policy"] is not None:
        raise Unsupported("full_output and nan_policy are not supported")
    if call["p0"] is None:
        n = len(inspect.getfullargspec(model).args) - 1 - inspect.ismethod(model)
    else:
        n = static_size(call.array("p0").shape)
    xdata, ydata = call["xdata"], packed(call.array("ydata"))
    if issubclass(kinds.type_of(xdata), list | tuple | np.ndarray):
        xdata = new_array(call.array("xdata", DOUBLE))

    def of_parameters(name: str) -> Any:
        function = call[name]
        found = trace(ev, lambda p: ev.call(function, [xdata, *p]), [Argument(vector(n))])
        call.replace(name, [found], lambda compiled: _with_parameters(compiled, n))
        return found

    f = of_parameters("f")
    if call.has_function("jac"):
        of_parameters("jac")
    sigma = atom(1.0) if call["sigma"] is None else call.array("sigma", DOUBLE)
    factor = atom(np.linalg.cholesky(new_array(sigma))) if sigma.ndim == 2 else None

    def residuals(p: Atom) -> Atom:
        misfit = broadcast_to(packed(f.emit(p)), ydata.shape) - ydata
        if factor is None:
            return misfit / broadcast_to(sigma, misfit.shape)
        return solve(factor, reshape(misfit, (*misfit.shape, 1)))

    cost, bounds = _cost(call, residuals), _bounds(call)
    best, covariance = call.run(lambda: (np.zeros(n), np.zeros((n, n))))
    return minimum(call, best, cost, el.TRUE, bounds), covariance


def _with_parameters(compiled: Callable[..., Any], n: int) -> Callable[..., Any]:
    """`curve_fit` counts the parameters in the signature, and passes them one by one."""

    def model(_: Any, *parameters: Any) -> Any:
        return compiled(np.array(parameters))

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = [inspect.Parameter(f"x{k}", kind) for k in range(n + 1)]
    vars(model)["__signature__"] = inspect.Signature(names)
    return model
