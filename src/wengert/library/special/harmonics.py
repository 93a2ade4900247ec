"""Associated Legendre functions and spherical harmonics, with their derivatives at the poles."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.special

from wengert.ir import INT, Atom
from wengert.library.operands import as_array, broadcast_together, dynamic_atom
from wengert.library.special.definitions import (
    define,
    implements_if_present,
    in_double,
    like,
    result_dtype,
)
from wengert.library.special.error_functions import ROOT_TWO_PI
from wengert.library.special.formulas import ROOT_PI, constant, minus_one_to
from wengert.library.special.hypergeometric import gegenbauer
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.reductions import all_of
from wengert.primitives.special import Special, stand_in


def _log_factorial(n: Atom) -> Atom:
    return tr.gammaln(n + 1)


def _smooth_part(m: Atom, degree: Atom, x: Atom, normalised: bool) -> Atom:
    """P(m, degree, x) / (1 - x²)^(|m|/2), which is a multiple of a Gegenbauer function."""
    order, degree = el.absolute(m), el.select(degree < 0, -degree - 1, degree)
    log_size = order * math.log(2) + tr.gammaln(order + 0.5) - math.log(ROOT_PI)  # (2m - 1)!!
    gap = degree - order
    vanishes = (gap < 0) & el.equal(gap, el.floor(gap))
    log_ratio = _log_factorial(el.select(vanishes, 0, gap)) - _log_factorial(degree + order)
    if normalised:
        log_size = log_size + (log_ratio + tr.log(degree + 0.5)) / 2
    else:
        log_size = log_size + el.select(m < 0, log_ratio, 0)
    # For a negative order, this is the sign of Γ(gap + 1).
    sign = minus_one_to(el.select(m < 0, el.minimum(el.floor(gap) + 1, 0), m))
    return el.select(vanishes, 0, sign * tr.exp(log_size) * gegenbauer(gap, order + 0.5, x))


def _ferrers(m: Atom, degree: Atom, x: Atom, normalised: bool = False) -> Atom:
    return tr.power((1 - x) * (1 + x), el.absolute(m) / 2) * _smooth_part(m, degree, x, normalised)


def _with_phase(size: Atom, m: Atom, longitude: Atom) -> Atom:
    phase = el.convert(m, longitude.dtype) * longitude
    return el.make_complex(size * tr.cos(phase), size * tr.sin(phase))


def _sph_harm(*operands: Atom) -> Atom:
    """The form of `sph_harm_y` that SciPy had before 1.17. It truncates the degree and order."""
    m, n, longitude, colatitude = in_double(operands)
    m, n, sine = el.trunc(m), el.trunc(n), tr.sin(colatitude)
    envelope = tr.power(el.select(sine < 0, -sine, sine), el.absolute(m)) / ROOT_TWO_PI
    size = envelope * _smooth_part(m, n, tr.cos(colatitude), normalised=True)
    return _with_phase(el.select(el.absolute(m) <= n, size, np.nan), m, longitude)


like("lpmv", _ferrers)
define("sph_harm", _sph_harm)


def _first(function: Callable[..., Any], *operands: Any) -> Any:
    return function(*operands)[0]


def _by_colatitude(function: Callable[..., Atom], n: Atom, m: Atom, theta: Atom) -> Atom:
    """The derivative of `function`, by the ladder operators. SciPy takes |sin θ| for sin θ."""

    def rung(step: int) -> Atom:
        size = el.convert(el.maximum((n - step * m) * (n + step * m + 1), 0), theta.dtype)
        return tr.sqrt(size) * function(n, m + step, theta)

    return el.select(tr.sin(theta) < 0, -0.5, constant(0.5, theta)) * (rung(1) - rung(-1))


_sph_legendre: Special = Special(
    "sph_legendre_p", None, None, lambda y, *xs: _by_colatitude(_sph_legendre, *xs), caller=_first
)


def _sph_legendre_derivative(order: int, *operands: Atom) -> Atom:
    if not order:
        return _sph_legendre(*operands)
    return _by_colatitude(lambda *xs: _sph_legendre_derivative(order - 1, *xs), *operands)


def _operands(name: str, whole: Sequence[Any], real: Sequence[Any]) -> tuple[list[Atom], Any]:
    """The integers and then the reals, broadcast; and the dtype of the result."""
    dtype = result_dtype(getattr(scipy.special, name), *whole, *real)
    numbers = in_double([dynamic_atom(x) for x in real])
    if numbers[0].is_complex:
        raise Unsupported("it has a rule for real numbers only")
    operands = broadcast_together(*(dynamic_atom(n, INT) for n in whole), *numbers)
    if not tracer().holds(all_of(operands[0] >= 0), "a degree is not negative"):
        raise Unsupported("the degree is negative")
    return operands, dtype


def _orders_up_to(diff_n: Any, highest: int) -> range:
    if not 0 <= operator.index(diff_n) <= highest:
        raise Unsupported(f"diff_n={diff_n} is not supported")
    return range(operator.index(diff_n) + 1)


def _stacked(derivatives: Sequence[Atom], dtype: Any) -> Any:
    return np.stack([new_array(el.convert(y, dtype)) for y in derivatives])


@implements_if_present("legendre_p")
def _legendre_p(n: Any, z: Any, *, diff_n: Any = 0) -> Any:
    (degree, x), dtype = _operands("legendre_p", [n], [z])
    derivatives = [
        math.prod(range(1, 2 * k, 2)) * gegenbauer(degree - k, constant(k + 0.5, x), x)
        for k in _orders_up_to(diff_n, 2)
    ]
    return _stacked(derivatives, dtype)


_ASSOCIATED = {
    norm: Special("assoc_legendre_p", caller=lambda f, *xs, norm=norm: f(*xs, norm=norm)[0])
    for norm in (False, True)
}


@implements_if_present("assoc_legendre_p")
def _assoc_legendre_p(
    n: Any, m: Any, z: Any, *, branch_cut: Any = 2, norm: Any = False, diff_n: Any = 0
) -> Any:
    _orders_up_to(diff_n, 0)
    if not np.array_equal(concrete(branch_cut), 2):
        raise Unsupported("only branch_cut=2 is supported")
    (degree, order, x), dtype = _operands("assoc_legendre_p", [n, m], [z])
    formula = _ferrers(el.convert(order, x.dtype), el.convert(degree, x.dtype), x, bool(norm))
    return _stacked([stand_in(formula, _ASSOCIATED[bool(norm)](degree, order, x))], dtype)


@implements_if_present("sph_legendre_p")
def _sph_legendre_p(n: Any, m: Any, theta: Any, *, diff_n: Any = 0) -> Any:
    operands, dtype = _operands("sph_legendre_p", [n, m], [theta])
    return _stacked(
        [_sph_legendre_derivative(k, *operands) for k in _orders_up_to(diff_n, 2)], dtype
    )


@implements_if_present("sph_harm_y")
def _sph_harm_y(n: Any, m: Any, theta: Any, phi: Any, *, diff_n: Any = 0) -> Any:
    _orders_up_to(diff_n, 0)
    (degree, order, colatitude, longitude), dtype = _operands("sph_harm_y", [n, m], [theta, phi])
    size = _sph_legendre(degree, order, colatitude)
    return new_array(el.convert(_with_phase(size, order, longitude), dtype))


def _along_new_axes(indices: Sequence[Any], points: Sequence[Any]) -> list[Any]:
    ndim = max(as_array(x).ndim for x in points)
    return [index.reshape(index.shape + (1,) * ndim) for index in np.ix_(*indices)]


def _tabulated(rule: Callable[..., Any]) -> Callable[..., Any]:
    """The rule for all degrees up to n, and orders up to ±m, with the negative orders last."""

    def table(n: Any, m: Any, *points: Any, **options: Any) -> Any:
        n, m = operator.index(n), operator.index(m)
        if n < 0 or m < 0:
            raise ValueError("the degree or the order is negative")
        indices = np.arange(n + 1), np.r_[: m + 1, -m:0]
        return rule(*_along_new_axes(indices, points), *points, **options)

    return table


@implements_if_present("legendre_p_all")
def _legendre_p_all(n: Any, z: Any, *, diff_n: Any = 0) -> Any:
    if operator.index(n) < 0:
        raise ValueError("the degree is negative")
    (degrees,) = _along_new_axes([np.arange(operator.index(n) + 1)], [z])
    return _legendre_p(degrees, z, diff_n=diff_n)


implements_if_present("assoc_legendre_p_all")(_tabulated(_assoc_legendre_p))
implements_if_present("sph_legendre_p_all")(_tabulated(_sph_legendre_p))
implements_if_present("sph_harm_y_all")(_tabulated(_sph_harm_y))
