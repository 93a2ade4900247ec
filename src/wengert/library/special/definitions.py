"""The ways to give one of SciPy's ufuncs its derivatives.

Whatever the dtype, SciPy computes in double precision and then rounds. So do these rules.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import scipy.special

from wengert.ir import Atom
from wengert.library.operands import as_array
from wengert.library.registry import Rule, implements
from wengert.library.ufuncs import Formula, elementwise
from wengert.library.values import Array, Traced
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.special import Slope, Special, stand_in

Function = Callable[..., Atom]

_without_slopes = cache(Special)  # One for each name, so that equal calls are shared.


def in_double(operands: Sequence[Atom]) -> list[Atom]:
    dtype = np.complex128 if any(x.is_complex for x in operands) else np.float64
    return [el.convert(x, dtype) for x in operands]


def result_dtype(function: Callable[..., Any], *args: Any, **options: Any) -> np.dtype[Any]:
    """The dtype that one of SciPy's Python functions gives, found by a call on twos."""

    def sample(x: Any) -> Any:
        if not isinstance(x, Traced):
            return x
        return np.full((1,) * x.ndim, 2, x.dtype) if isinstance(x, Array) else x.python_type(2)

    samples = (sample(as_array(x) if isinstance(x, list | tuple) else x) for x in args)
    found: np.dtype[Any] = np.asarray(function(*samples, **options)).dtype
    return found


def define(name: str, formula: Formula) -> None:
    """Compute a ufunc by a formula, if this SciPy has it. Integer operands stay integers."""

    def widened(*operands: Atom) -> Any:
        wide = in_double(operands)
        return formula(*(y if x.is_inexact else x for x, y in zip(operands, wide)))

    if isinstance(ufunc := getattr(scipy.special, name, None), np.ufunc):
        elementwise(ufunc, widened)


def implements_if_present(name: str) -> Callable[[Rule], Rule]:
    """`implements`, for a function that older versions of SciPy lack."""
    return implements(*([getattr(scipy.special, name)] if hasattr(scipy.special, name) else []))


def with_slopes(name: str, *slopes: Slope | None) -> Special:
    """A function whose derivative by each operand is `slope(y, *operands)`, or is refused."""
    function = Special(name, *slopes)
    define(name, function)
    return function


def with_results(name: str, *slopes: Sequence[Slope | None]) -> list[Special]:
    """A function with several results, and the slopes of each."""
    results = [Special(name, *of_result, output=k) for k, of_result in enumerate(slopes)]
    define(name, lambda *operands: [result(*operands) for result in results])
    return results


def value_of(name: str, *operands: Atom) -> Atom:
    """SciPy's value, as a constant."""
    return _without_slopes(name)(*map(el.stop_gradient, operands))


def like(name: str, formula: Function) -> Function:
    """A function with SciPy's value, and the derivatives of a formula for it."""

    def function(*operands: Atom) -> Atom:
        return stand_in(formula(*in_double(operands)), value_of(name, *operands))

    define(name, function)
    return function


def inverse(name: str, forward: Special, equation: str) -> Special:
    """The solution of `p = forward(...)` for one operand, by the implicit function theorem.

    The equation names the operands: `"a p -> a x"` makes x a function of a and p = forward(a, x).
    """
    given, operands = (side.split() for side in equation.split("->"))
    (unknown,) = set(operands) - set(given)

    slopes = {x: slope for x, slope in zip(operands, forward.slopes) if slope is not None}

    def slope_by(variable: str) -> Slope:
        def slope(y: Atom, *values: Atom) -> Atom:
            known = {**dict(zip(given, values)), unknown: y}

            def partial(by: str) -> Atom:
                return slopes[by](known["p"], *(known[x] for x in operands))

            if variable == "p":
                return 1 / partial(unknown)
            shift, density = partial(variable), partial(unknown)
            at_end = el.equal(shift, 0) & (el.equal(density, 0) | el.isinf(density))  # It stays.
            return -shift / el.select(at_end, 1, density)

        return slope

    return with_slopes(name, *(slope_by(x) if x in (*slopes, "p") else None for x in given))


def rescaled(frozen: Atom, exponent: Atom) -> Atom:
    """f exp(exponent), from a value whose derivatives took the second factor to be constant.

    That factor need not be holomorphic, which a slope would have to be.
    """
    change = el.convert(tr.exp(exponent - el.stop_gradient(exponent)), frozen.dtype)
    return stand_in(frozen * change, frozen)
