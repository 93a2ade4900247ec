"""`quad` and its relatives."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.integrate

from wengert.capture import conversions, objects
from wengert.ir import ArrayType, Atom, Const, current
from wengert.library.operands import atom
from wengert.library.tracer import Unsupported
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.buffers import ZERO, read_row, static_size
from wengert.primitives.structure import full, reshape
from wengert.solvers.callbacks import FLOAT, Callback, trace
from wengert.solvers.calls import Call, solver, with_value
from wengert.solvers.implicit import in_place_of
from wengert.solvers.integrals import Integral
from wengert.solvers.programs import DOUBLE, NUMBER, closed, joined, packed, unpacked, vector
from wengert.solvers.results import zeros
from wengert.solvers.solutions import Solution

integrate: Any = (
    scipy.integrate
)  # Its type stubs cannot follow arguments that are passed on by name.
_NO_WVAR = full((2,), 0, DOUBLE)
_FLIPS_COMPLEX = integrate.quad(lambda x: 1, 1, 0, complex_func=True)[0].real < 0


def integral(
    call: Call,
    integrand: Callable[[Atom], Atom],
    type: ArrayType,
    limits: Sequence[Atom],
    controls: Sequence[Atom],
    weight: str | None = None,
) -> Atom:
    """The exact integral, which is computed only so far as a derivative needs it."""
    size = static_size(type.shape) * (2 if type.dtype.kind == "c" else 1)
    rate, lifted = closed(
        [NUMBER, vector(size)],
        lambda x, _: packed(reshape(el.convert(integrand(x), type.dtype), type.shape)),
        call.ev.mode.masked,
    )
    problem = Integral(rate, current.location, weight=weight, precision=rate.precision)
    a, b = (reshape(el.convert(x, DOUBLE), ()) for x in limits)
    operands = [a, reshape(b, (1,)), joined(list(map(packed, controls))), full((size,), 0, DOUBLE)]
    return unpacked(
        read_row(Solution(problem)(*operands, full((0,), 0, DOUBLE), *lifted), ZERO), type
    )


def _with_exact(result: Sequence[Any], exact: Atom) -> tuple[Any, ...]:
    return with_value(result[0], in_place_of(result[0].atom, exact)), *result[1:]


def _points(call: Call) -> Atom:
    return call.number("points", ())


@solver(integrate.quad)
def _quad(call: Call) -> Any:
    call.take_args()
    f, weight = call.callback("func", FLOAT), call.option("weight")
    is_complex, limits = bool(call.option("complex_func")), [call.array(x, DOUBLE) for x in "ab"]
    if static_size(f.type.shape) != 1 or (f.type.dtype.kind == "c" and not is_complex):
        raise Unsupported("its integrand does not return one real number")
    if is_complex and not _FLIPS_COMPLEX:  # These versions ignore the order of the limits.
        limits = [el.minimum(*limits), el.maximum(*limits)]
    type = ArrayType((), np.dtype(complex if is_complex else float))
    tolerances, wvar = [call.number("epsabs", 0), call.number("epsrel", 0)], _NO_WVAR
    if weight is not None:
        wvar = packed(call.array("wvar"))
        wvar = wvar if static_size(wvar.shape) == 2 else joined([wvar, wvar])

    def rehearse() -> Any:
        options = call.options("full_output", "limit", "maxp1", "limlst", "complex_func", "weight")
        if weight is not None:
            options["wvar"] = (0, 0) if weight.startswith("alg") else 0.5
        elif call["points"] is not None:
            options["points"] = np.linspace(0.1, 0.9, static_size(_points(call).shape))
        return integrate.quad(lambda x: 1.0, 0, 1, **options)

    if weight in ("cos", "sin"):
        exact = _fourier(call, f, type, limits, tolerances, wvar)
    else:
        exact = integral(call, f.emit, type, limits, [*tolerances, wvar, _points(call)], weight)
    return _with_exact(call.run(rehearse), exact)


def _fourier(
    call: Call,
    f: Callback,
    type: ArrayType,
    limits: Sequence[Atom],
    tolerances: Sequence[Atom],
    wvar: Atom,
) -> Atom:
    """By the addition formulas, a change of frequency is a factor of the integrand."""
    constant = el.stop_gradient(wvar)
    change = read_row(wvar - constant, ZERO)

    def part(factor: el.Elementwise, weight: str) -> Atom:
        def integrand(x: Atom) -> Atom:
            value = reshape(el.convert(f.emit(x), type.dtype), ())
            return value * el.convert(factor(change * x), type.dtype)

        return integral(call, integrand, type, limits, [*tolerances, constant], weight)

    if call.option("weight") == "cos":
        return part(tr.cos, "cos") - part(tr.sin, "sin")
    return part(tr.cos, "sin") + part(tr.sin, "cos")


@solver(integrate.quad_vec)
def _quad_vec(call: Call) -> Any:
    if call.option("workers") != 1 or call.option("full_output"):
        raise Unsupported("workers and full_output are not supported")
    call.take_args()
    f = call.callback("f", FLOAT)
    zero = zeros(f.type)[()]
    result = call.run(lambda: integrate.quad_vec(lambda x: zero + 1, 0, 1))
    controls = [call.number("epsabs", 0), call.number("epsrel", 0), _NO_WVAR, _points(call)]
    limits = [call.array("a"), call.array("b")]
    return _with_exact(result, integral(call, f.emit, result[0].atom.type, limits, controls))


Limits = Callable[[Sequence[Atom]], Sequence[Atom]]
"""The limits of a variable, given those outside it, innermost first."""


def _nested(
    call: Call,
    f: Callback,
    ranges: Sequence[Limits],
    controls: Sequence[Sequence[Atom]],
    *outer: Atom,
) -> Atom:
    """An iterated integral. The innermost variable comes first, as for `nquad`."""
    if not ranges:
        return f.emit(*outer)
    inner = partial(_nested, call, f, ranges[:-1], controls[:-1])
    return integral(call, lambda x: inner(x, *outer), NUMBER, ranges[-1](outer), controls[-1])


@solver(integrate.dblquad, integrate.tplquad)
def _multiple(call: Call) -> Any:
    names = [("a", "b"), ("gfun", "hfun"), ("qfun", "rfun")]
    names = names[: 2 if call.function is integrate.dblquad else 3]

    def limit(name: str, depth: int) -> Callable[..., Atom]:
        if callback := call.optional_callback(name, *[FLOAT] * depth):
            return callback.emit
        constant = call.array(name)
        return lambda *_: constant

    def limits(depth: int) -> Limits:
        ends = [limit(name, depth) for name in names[depth]]
        return lambda outer: [end(*reversed(outer)) for end in ends]

    ranges = [limits(depth) for depth in reversed(range(len(names)))]
    call.take_args(partial(objects.as_list, call.ev))  # Only the integrand gets them.
    f = call.callback("func", *[FLOAT] * len(names))
    controls = [call.number("epsabs", 0), call.number("epsrel", 0), _NO_WVAR]
    exact = _nested(call, f, ranges, [controls] * len(names))
    return _with_exact(call.run(lambda: (0.0, 0.0)), exact)


@solver(integrate.nquad)
def _nquad(call: Call) -> Any:
    ev = call.ev
    call.take_args(lambda args: () if args is None else objects.as_list(ev, args))
    given = objects.as_list(ev, call["ranges"])
    is_function = [bool(ev.call(callable, [x])) for x in given]
    callbacks = [
        call.traced(x, *[FLOAT] * (len(given) - 1 - k))
        if is_function[k]
        else trace(ev, partial(objects.as_list, ev, x), [])
        for k, x in enumerate(given)
    ]
    call.replace(
        "ranges", callbacks, lambda *fs: [f if c else f() for f, c in zip(fs, is_function)]
    )

    def limits(callback: Callback, is_called: bool) -> Limits:
        def ends(outer: Sequence[Atom]) -> list[Atom]:
            both = callback.emit(*(outer if is_called else ()))
            return [read_row(both, Const(k)) for k in range(2)]

        return ends

    def controls(options: Any) -> list[Atom]:
        if not isinstance(options, dict):
            raise Unsupported("options that are functions are not supported")
        found = {k: conversions.for_numpy(ev, x) for k, x in ev.heap.contents(options).items()}
        if found.get("weight") is not None:
            raise Unsupported("weights are not supported")
        epsabs, epsrel = (atom(found.get(name, 1.49e-8)) for name in ("epsabs", "epsrel"))
        points = atom(found.get("points", ()), DOUBLE)
        return [el.stop_gradient(x) for x in (epsabs, epsrel, _NO_WVAR, points)]

    options = {} if call["opts"] is None else call["opts"]
    each = [options] * len(given) if isinstance(options, dict) else objects.as_list(ev, options)
    f = call.callback("func", *[FLOAT] * len(given))
    exact = _nested(call, f, list(map(limits, callbacks, is_function)), list(map(controls, each)))
    example = (0.0, 0.0, {"neval": 0})[: 3 if call.option("full_output") else 2]
    return _with_exact(call.run(lambda: example), exact)
