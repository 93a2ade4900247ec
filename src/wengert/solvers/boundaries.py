"""`solve_bvp`. Its values at the nodes are a root of the collocation equations on the last mesh."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
import scipy.integrate
from scipy.interpolate import PPoly

from wengert.ir import ArrayType, Atom
from wengert.library.held import held, moving_as, on_values
from wengert.library.interpolate.cubics import hermite_coefficients
from wengert.library.interpolate.piecewise import piecewise
from wengert.library.operands import as_array, atom
from wengert.library.preconditions import require
from wengert.library.tracer import Unsupported
from wengert.library.values import new_array, pin
from wengert.primitives.buffers import static_size
from wengert.solvers.callbacks import Argument, Callback
from wengert.solvers.calls import Call, solver
from wengert.solvers.implicit import root
from wengert.solvers.programs import DOUBLE, vector
from wengert.solvers.results import Ragged

integrate: Any = scipy.integrate  # Its type stubs cannot follow arguments that are passed by name.
_BLOCK = 32  # Nodes in each call of a compiled callback, whose shapes are fixed.


def _by_blocks(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """A function of any number of nodes, which are the last axis of its results."""

    def function(x: Any, y: Any, *p: Any) -> Any:
        starts = range(0, len(x), _BLOCK)
        blocks = (np.minimum(np.arange(k, k + _BLOCK), len(x) - 1) for k in starts)
        found = [compiled(x[nodes], y[:, nodes], *p) for nodes in blocks]
        if isinstance(found[0], tuple):
            return tuple(np.concatenate(parts, -1)[..., : len(x)] for parts in zip(*found))
        return np.concatenate(found, -1)[..., : len(x)]

    return function


def _applied(callback: Callback, *arguments: Any) -> Any:
    return as_array(new_array(callback.emit(*map(atom, arguments))), DOUBLE)


def _collocation(rate: Callable[..., Any], x: Any, y: Any, p: Any) -> Any:
    """Simpson's rule over each interval, with the middle read from the cubic through its ends."""
    h, f = np.diff(x), rate(x, y, *p)
    middle = (y[:, 1:] + y[:, :-1]) / 2 - h / 8 * np.diff(f)
    return np.diff(y) - h / 6 * (f[:, :-1] + 4 * rate(x[:-1] + h / 2, middle, *p) + f[:, 1:])


@solver(integrate.solve_bvp)
def _solve_bvp(call: Call) -> Any:
    """The number of nodes is guarded. A node keeps its place between those that it started from."""
    start, guess = new_array(call.array("x", DOUBLE)), call.array("y")
    if call["S"] is not None or guess.is_complex or guess.ndim != 2:
        raise Unsupported("the problem is complex, or has a singular term")
    n = static_size(guess.shape[:1])
    k = 0 if call["p"] is None else static_size(call.array("p").shape)
    state, unknown = Argument(vector(n)), [Argument(vector(k))] * (call["p"] is not None)

    def on_nodes(count: int) -> list[Argument]:
        return [Argument(vector(count)), Argument(ArrayType((n, count), DOUBLE)), *unknown]

    fun = call["fun"]
    for name, has_parts in (("fun", False), ("fun_jac", bool(unknown))):
        if call.has_function(name):
            compiled = call.traced(call[name], *on_nodes(_BLOCK), has_parts=has_parts)
            call.replace(name, [compiled], _by_blocks)
    ends = call.callback("bc", state, state, *unknown)
    if call.has_function("bc_jac"):
        call.callback("bc_jac", state, state, *unknown, has_parts=True)

    def rehearse() -> Any:
        example = integrate.solve_bvp(lambda x, y: y, lambda a, b: a, [0, 1], np.zeros((1, 2)))
        return type(example)(example, p=np.zeros(k) if unknown else None)

    def loosen(example: Any) -> Any:
        ragged = dict.fromkeys(("x", "y", "yp", "rms_residuals"), Ragged(-1))
        return type(example)(example, **ragged)

    result = call.run(rehearse, loosen)
    m = int(pin(result["x"]))
    for name, shape in ("x", (m,)), ("y", (n, m)), ("yp", (n, m)), ("rms_residuals", (m - 1,)):
        result[name] = new_array(call.fetch(itemgetter(name), ArrayType(shape, DOUBLE)))
    rates = {count: call.traced(fun, *on_nodes(count)) for count in (m, m - 1)}
    x = moving_as(result["x"], np.interp(result["x"], held(start), start))

    def rate(x: Any, *rest: Any) -> Any:
        return _applied(rates[len(x)], x, *rest)

    def split(z: Any) -> tuple[Any, list[Any]]:
        return z[: n * m].reshape(n, m), [z[n * m :]] * len(unknown)

    def residual(z: Atom) -> Atom:
        y, p = split(new_array(z))
        conditions = _applied(ends, y[:, 0], y[:, -1], *p)
        return atom(np.append(_collocation(rate, x, y, p), conditions))

    found = atom(np.append(result["y"], held(result["p"]) if unknown else []))
    y, p = split(new_array(root(found, residual, atom(result["success"]), call.ev.mode.masked)))
    exact = rate(x, y, *p)
    tolerance = 1e-9 * np.max(abs(exact))
    require(~(abs(exact - result["yp"]) > tolerance), "the rate at a node depends on no other node")
    slopes = moving_as(result["yp"], exact)
    spline = piecewise(PPoly, hermite_coefficients(x, y.T, slopes.T), x, True, 1)
    result.update(x=x, y=y.copy(), yp=slopes, p=p[0].copy() if p else None, sol=spline)
    label = "the residuals of solve_bvp"
    result["rms_residuals"] = on_values(label, lambda r, _: r.copy(), result["rms_residuals"], y)
    return result
